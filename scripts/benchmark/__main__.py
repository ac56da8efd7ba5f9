"""Run the benchmark's sections. Each is a module with a `main`, whose docstring is its method."""

import argparse
import compileall
import os
import platform
from importlib import import_module, metadata

import streameval

SECTIONS = {
    "binary": "Speed",
    "matrix": "Every route",
    "accuracy": "Accuracy",
    "memory": "Size",
    "windows": "Speed in a window",
    "classes": "Speed with classes",
    "adapters": "Inside river",
    "replay": "Replay",
    "join": "The label join",
    "monitor": "Monitoring",
    "service": "The service",
    "year": "A service over a year",
    "scrape": "Scraping",
    "dashboard": "The dashboard",
    "alerts": "Alerts",
    "late_alerts": "Alerts with late labels",
    "estimates": "Estimates",
    "late_labels": "Labels that are still to come",
    "intervals": "Intervals",
    "comparisons": "Comparisons",
    "bursts": "Bursts",
    "cause_peers": "Causes, beside sliceline and NannyML",
    "drift": "Drift of features",
    "causes": "Finding the cause",
}
PACKAGES = [
    "numpy",
    "pyarrow",
    "river",
    "scikit-learn",
    "scors",
    "rapidstats",
    "pandas",
    "polars",
    "duckdb",
    "datasketches",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"all, unless some of: {', '.join(SECTIONS)}")
    sections = parser.parse_args().sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES)
    print(
        f"streameval {streameval.__version__} ({streameval.ENGINE} engine) on Python "
        f"{platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores; {versions}.\n"
    )
    compileall.compile_dir(streameval.__path__[0], quiet=2)  # as pip did for the peers
    for section in sections:
        module = import_module(f"scripts.benchmark.{section}")
        print(f"## {SECTIONS[section]}\n\n{module.__doc__.strip()}\n", flush=True)
        module.main()


if __name__ == "__main__":
    main()
