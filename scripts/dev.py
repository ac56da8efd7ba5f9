"""Set up a fresh clone and run something in it. It needs only Python 3.11 or later.

python3 scripts/dev.py demo             replay the sample log
python3 scripts/dev.py live             watch a drifting model on the monitor's dashboard
python3 scripts/dev.py test [ARGS]      run the tests; ARGS go to pytest, such as --slow
python3 scripts/dev.py lint             ruff, mypy and the import order
python3 scripts/dev.py bench [SECTIONS] run the benchmark

Everything goes into .venv, which is brought up to date whenever the build's inputs change.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
ENGINE = ROOT / "streameval" / "accumulators" / "compiled"

# Many tests only wait, so there are more workers than cores. tests/conftest.py groups the tests.
WORKERS = min((os.cpu_count() or 1) + 2, 8)
PYTEST = f"pytest --numprocesses {WORKERS} --dist loadgroup --no-loadscope-reorder"

# The extras that each task needs, and its commands. Further arguments go to the last one.
TASKS = {
    "demo": ([], ["streameval --version", "streameval replay scripts/sample_log.csv"]),
    "live": ([], ["python scripts/monitor_demo.py"]),
    "test": (["test"], [PYTEST]),
    "lint": (["lint", "test"], ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "bench": (["bench"], ["python -m scripts.benchmark"]),
}


def run(command: list[str], **variables: str) -> None:
    path = os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", os.defpath)])
    program, *arguments = command
    environment = os.environ | {"PATH": path} | variables
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child would compile the package anew
    with subprocess.Popen([PROGRAMS / program, *arguments], cwd=ROOT, env=environment) as process:
        try:
            status = process.wait()
        except KeyboardInterrupt:  # the program got it too, and ends in its own way
            status = process.wait()
    if status:
        sys.exit(status)


def can_compile() -> bool:
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cl").split()[0]
    return bool(shutil.which(compiler)) and Path(sysconfig.get_path("include"), "Python.h").exists()


def set_up(extras: list[str]) -> None:
    inputs = [ROOT / "pyproject.toml", ROOT / "setup.py", *sorted(ENGINE.glob("*.p[xy][ix]"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    stamp = VENV / "installed.txt"
    installed = set(stamp.read_text().split()) if stamp.exists() else set()
    if installed >= {digest, *extras}:
        return
    print("Setting up .venv, which takes a minute or two.", file=sys.stderr)
    if not (PROGRAMS / "pip").exists():
        venv.create(VENV, with_pip=True)
    target = f".[{','.join(extras)}]" if extras else "."
    # Where the engine can be built it must be, or a failed build would leave the last one in use.
    run(
        ["python", "-m", "pip", "install", "--quiet", "--editable", target],
        STREAMEVAL_REQUIRE_COMPILED="1" if can_compile() else "0",
    )
    stamp.write_text(" ".join({digest, *extras, *(installed if digest in installed else ())}))


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("streameval needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, (*first, last) = TASKS[sys.argv[1]]
    set_up(extras)
    for command in first:
        run(command.split())
    # The tests' arrays are small, and idle pools of threads would spin on the other workers' cores.
    threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} if last == PYTEST else {}
    run(last.split() + sys.argv[2:], **threads)


if __name__ == "__main__":
    main()
