"""`pyarrow.compute`, imported at its first use: that takes longer than replaying a small log."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("pyarrow.compute"), name)
