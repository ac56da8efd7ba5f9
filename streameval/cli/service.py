"""Run `streameval serve`, for one model or for those of a file."""

import gc
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Event
from typing import Any

import typer

from streameval.cli.config import OF_THE_SERVER, read_models
from streameval.cli.flags import Formats
from streameval.cli.live import live_view
from streameval.cli.terminal import BAD_INPUT, GATE_FAILED, tell
from streameval.errors import InputError, option
from streameval.monitor.service.models import Model, Service, serve
from streameval.monitor.spec import SERVE_DEFAULTS, WatchSpec, host_or_default
from streameval.monitor.watch.loop import POLL_INTERVAL
from streameval.replay.result import ReplayResult
from streameval.server.access import Access
from streameval.server.app import app_of
from streameval.server.models import app_of_models
from streameval.server.serving import serving

_START = 5  # seconds that the address is held back for, while some model is still starting
_YOUNG_OBJECTS = 50_000  # between collections; most belong to requests, and go when those end


def serve_one(spec: WatchSpec, is_stopping: Callable[[], bool]) -> ReplayResult:
    host, port = _checked_host(spec.options.host), spec.options.port
    assert port is not None

    @contextmanager
    def showing(service: Service) -> Iterator[None]:
        with serving(app_of(service, service), host, port) as url:
            _announce(url)
            with live_view(service, url):
                yield

    return serve(spec, warn=partial(tell, "warning"), is_stopping=is_stopping, showing=showing)


def serve_many(
    path: str, flags: Mapping[str, Any], form: Formats, is_stopping: Callable[[], bool]
) -> None:
    """Until told, or until every model has failed. It prints no reports."""
    given = [name for name, usual in SERVE_DEFAULTS.items() if flags.get(name, usual) != usual]
    of_all = {name: flags[name] for name in ("discard", "no_state")}
    if stray := [name for name in given if name not in (*OF_THE_SERVER, *of_all)]:
        raise InputError(f"with {option('config')}, {option(stray[0])} goes in a model's table")
    if form is not Formats.TEXT:
        raise InputError(f"{option('config')} prints no report, so it takes no {option('format')}")
    host, specs, has_ended = _checked_host(flags["host"]), read_models(path, **of_all), Event()
    models = {
        name: Model(spec, partial(_tell_of, name), has_ended.is_set) for name, spec in specs.items()
    }
    with ExitStack() as stack:
        url = stack.enter_context(serving(app_of_models(models), host, flags["port"]))
        for model in models.values():
            model.thread.start()
            stack.callback(model.thread.join)
        stack.callback(has_ended.set)
        deadline = time.monotonic() + _START
        for model in models.values():
            model.has_started.wait(max(deadline - time.monotonic(), 0))
        _announce(url)
        while not is_stopping() and any(model.thread.is_alive() for model in models.values()):
            time.sleep(POLL_INTERVAL)
    results = {name: model.result for name, model in models.items() if model.result}
    for name, result in results.items():
        for failure in result.failures:
            _tell_of(name, "failed", failure)
    if len(results) < len(models):
        raise typer.Exit(BAD_INPUT)
    if any(result.failures for result in results.values()):
        raise typer.Exit(GATE_FAILED)


def _checked_host(host: str | None) -> str:
    host = host_or_default(host)
    Access.from_environment().check_address(host)
    return host


def _announce(url: str) -> None:
    gc.freeze()  # or every full collection would pause the callers to go through all the modules
    gc.set_threshold(_YOUNG_OBJECTS)
    tell("dashboard", url)


def _tell_of(name: str, kind: str, message: str) -> None:
    tell(kind, f"{name}: {message}")
