"""Start or reach a Dask cluster, and turn its failures into plain errors."""

import asyncio
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import dask.config
from dask.utils import funcname
from distributed import Client, KilledWorker, LocalCluster, Security, comm

from streameval.errors import CALLER, StreamEvalError
from streameval.logs.sources.files import LogSource
from streameval.replay.cluster.tasks import RELEASE, check_release, for_caller, on_file

CONNECT_SECONDS = 15.0
WORKERLESS_SECONDS = 60.0  # long enough for a cluster that starts workers on demand
_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.5


class DaskConnection:
    """`check_workers` is called while a result is awaited, and raises if none can come."""

    def __init__(self, client: Any, check_workers: Callable[[], None], started: int = 0) -> None:
        self._client, self._check_workers, self._started = client, check_workers, started

    def submit(self, function: Callable[..., Any], *arguments: object, priority: int = 1) -> Any:
        """A future. Unless told it goes ahead of the reading, since it frees memory."""
        task = partial(for_caller, CALLER.get(), function)
        key = f"{funcname(function)}-{uuid4().hex}"  # as Dask's dashboard shows it
        return self._client.submit(task, *arguments, priority=priority, key=key)

    def submit_on_file(
        self, function: Callable[..., Any], source: LogSource, *more: object, priority: int = 1
    ) -> Any:
        """A future of ``function(source, *more)``."""
        # Bound here, or Dask would look into the arguments and rebuild them.
        task = partial(on_file, resolve_name(RELEASE), function, source, *more)
        return self.submit(task, priority=priority)

    def threads(self) -> int:
        """Of all the workers that there are now, or that were `started` for this run."""
        with _plain_failures():
            return self._started or sum(self._client.nthreads().values())

    def start(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        """`submit_on_file`, for a caller that knows nothing of futures."""
        return partial(self.result, self.submit_on_file(function, *arguments))

    def result(self, future: Any) -> Any:
        """Wait for as long as the cluster has workers."""
        with _plain_failures():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=_POLL_SECONDS)
                    break
                self._check_workers()
            return future.result()


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[DaskConnection]:
    """Leaving cancels the run's tasks, and ends the processes that were started for it."""
    with ExitStack() as stack:
        # Dask logs a traceback for each lost connection, even for those that closing ends.
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield _local(stack, workers or 1) if scheduler is None else _remote(stack, scheduler)


def _remote(stack: ExitStack, address: str) -> DaskConnection:
    try:
        with ThreadPoolExecutor(1) as thread:  # this one may have an event loop already
            thread.submit(asyncio.run, _greet(address)).result()
        client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
    except Exception as error:  # each transport has errors of its own
        reason = str(error) or f"no answer in {CONNECT_SECONDS:g} seconds"
        raise StreamEvalError(f"cannot reach a Dask scheduler at {address}: {reason}") from None
    with _plain_failures():
        _check_releases(client)
    last_seen = time.monotonic()

    def check_workers() -> None:
        nonlocal last_seen
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > WORKERLESS_SECONDS:
            raise StreamEvalError(
                f"the scheduler at {address} has had no workers for {WORKERLESS_SECONDS:g} seconds"
            )

    return DaskConnection(client, check_workers)


async def _greet(address: str) -> None:
    """A `Client` would wait for ever on a port that is open but silent."""
    async with asyncio.timeout(CONNECT_SECONDS):
        line = await comm.connect(address, **Security().get_connection_args("client"))
        await line.close()


def _check_releases(client: Any) -> None:
    wanted = resolve_name(RELEASE)
    try:
        found = client.run_on_scheduler(resolve_name, RELEASE)
    except ImportError as error:
        found = error
    check_release("the scheduler", found, wanted)  # it unpickles the tasks
    for address, found in client.run(resolve_name, RELEASE, on_error="return").items():
        if not isinstance(found, OSError):  # the others will do the work of one that has died
            check_release(f"the worker at {address}", found, wanted)


def _local(stack: ExitStack, workers: int) -> DaskConnection:
    """Workers run Dask's own command: `multiprocessing` would run the user's script again."""
    folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
    with dask.config.set(temporary_directory=folder):
        cluster = LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            silence_logs=False,
            # Even without a dashboard there is a web server, which would take Dask's usual port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        )
    stack.enter_context(cluster)
    command = [sys.executable, "-P", "-m", f"{__package__}.worker", cluster.scheduler_address]
    command += ["--host", _LOOPBACK, "--no-dashboard", "--dashboard-address", f"{_LOOPBACK}:0"]
    command += ["--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--death-timeout", "60"]
    command += ["--local-directory", folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    environment["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"  # no dashboard shows it
    environment.setdefault("OPENBLAS_NUM_THREADS", "1")  # as Dask's nanny would; idle ones spin
    log, processes = Path(folder, "workers.log"), []
    with log.open("ab") as output:
        for _ in range(workers):
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)

    def check_workers() -> None:
        statuses = [process.poll() for process in processes]
        if None in statuses:
            return
        cause = "was killed, perhaps for lack of memory"
        if (statuses[0] or 0) >= 0:
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            cause = f"ended with: {last_line}"
        raise StreamEvalError(f"every worker has stopped; the first {cause}")

    client = stack.enter_context(Client(cluster, set_as_default=False))
    return DaskConnection(client, check_workers, workers)


@contextmanager
def _plain_failures() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise StreamEvalError(
            "several workers died on the same part of the logs, perhaps for lack of memory"
        ) from None
    except ImportError as error:
        raise StreamEvalError(f"a worker lacks a package: {error}") from None
    except (CancelledError, OSError) as error:
        raise StreamEvalError(f"the Dask cluster was lost during the run: {error}") from None
