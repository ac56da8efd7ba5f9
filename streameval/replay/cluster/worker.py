"""Dask's worker command, for a process that serves one run. It is ready for tasks as it joins."""

import gc
from importlib import import_module
from runpy import run_module

if __name__ == "__main__":
    gc.disable()  # collections would go over the modules again and again
    for module in ("distributed", "streameval.replay.cluster.driver"):
        import_module(module)
    gc.freeze()
    gc.enable()
    run_module("distributed.cli.dask_worker", run_name="__main__")
