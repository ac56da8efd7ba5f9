"""A file of models: a TOML table for each, whose keys are the flags of `serve`."""

import os
import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from streameval.cli.flags import SERVE_FLAGS
from streameval.errors import InputError, quoted
from streameval.monitor.alerts.manager import Alerts
from streameval.monitor.spec import SERVE_DEFAULTS, WatchSpec, serve_spec

OF_THE_SERVER = ("host", "port")

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_KINDS: dict[str, Any] = {"source": str} | {
    name: flag.value_type
    for name, flag in SERVE_FLAGS.items()
    if name in SERVE_DEFAULTS and name not in OF_THE_SERVER
}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number"}


def read_models(
    path: str, *, discard: bool = False, no_state: bool = False
) -> dict[str, WatchSpec]:
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    tables = document.pop("models", None)
    if document or not (isinstance(tables, dict) and tables):
        stray = f", and no {quoted(next(iter(document)))} outside them" if document else ""
        raise InputError(f"{path} must have a table for each model, such as [models.fraud]{stray}")
    of_all = {"discard": discard, "no_state": no_state}
    specs: dict[str, WatchSpec] = {}
    owners: dict[str, str] = {}
    for name, table in tables.items():
        try:
            specs[name] = spec = _spec(name, table, of_all)
            outputs = spec.outputs
            for file in filter(None, (spec.state, outputs.rejects, outputs.save, outputs.html)):
                if owners.setdefault(real := os.path.realpath(file), name) != name:
                    raise InputError(f"the model {quoted(owners[real])} writes to {file} too")
        except InputError as error:
            raise InputError(f"{path}, model {quoted(name)}: {error}") from None
    return specs


def _spec(name: str, table: object, of_all: dict[str, bool]) -> WatchSpec:
    if not _NAME.fullmatch(name):
        raise InputError("a name has only letters and digits, and then also '_', '.' and '-'")
    if not isinstance(table, dict):
        raise InputError(f"it must be a table, [models.{name}]")
    options: dict[str, Any] = {}
    for key, value in table.items():
        if (flag := key.replace("-", "_")) not in _KINDS:
            alike = get_close_matches(flag, _KINDS, 1)
            hint = f"; did you mean {quoted(alike[0].replace('_', '-'))}?" if alike else ""
            raise InputError(f"{quoted(key)} is not an option of a model{hint}")
        if flag in options:
            raise InputError(f"{quoted(key)} is given twice")
        kind = _KINDS[flag]
        if get_origin(kind) is list or (flag == "classes" and isinstance(value, list)):
            [kind], values = get_args(kind) or [kind], value if isinstance(value, list) else [value]
            options[flag] = [_value(key, each, kind) for each in values]
        else:
            options[flag] = _value(key, value, kind)
    spec = serve_spec(**of_all | options, model=name)
    if spec.task.is_known:
        Alerts(spec.alerting, spec.counting, spec.task.make())  # a bad rule is a fault of the file
    return spec


def _value(key: str, value: object, kind: type) -> object:
    """As it would come from the flag."""
    if kind not in _WANTED and isinstance(value, str | int | float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if type(value) is kind or (kind, type(value)) == (float, int):
        return value
    # The value is not shown, since it may hold a password.
    raise InputError(f"{quoted(key)} must be {_WANTED.get(kind, 'text')}")
