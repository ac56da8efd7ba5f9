"""Several models behind one port: a list of them, and all their series."""

import re
from collections.abc import Iterable, Mapping

from jinja2 import Environment, StrictUndefined
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route

from streameval.errors import StateError
from streameval.monitor.alerts.labels import of_model
from streameval.monitor.alerts.status import FIRING
from streameval.monitor.service.models import Model
from streameval.reports.page.shell import asset
from streameval.reports.tables import Data
from streameval.reports.text import printable
from streameval.server.access import Access
from streameval.server.answers import answer
from streameval.server.app import app_of, scraping
from streameval.server.prometheus import MonitorCollector


def app_of_models(models: Mapping[str, Model]) -> Starlette:
    access = Access.from_environment()
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    template = environment.from_string(asset("models.html", "server"))

    def page(request: Request) -> Response:
        rows = [_summary(model) | {"name": name} for name, model in models.items()]
        styles = [asset("page.css"), asset("live.css", "server")]
        html = template.render(models=rows, styles=styles, script=asset("models.js", "server"))
        return answer(html, "text/html")

    def health(request: Request) -> Response:
        """The process is of use while any model runs, so no probe should restart it."""
        if all(model.failure for model in models.values()):
            return answer("every model has failed\n", status=503)
        return answer("ok\n")

    return Starlette(
        routes=[
            *(_mount(name, model) for name, model in models.items()),
            # Starlette's own redirect is absolute, so it would lose a proxy's prefix.
            *(Route(f"/models/{name}", RedirectResponse(f"{name}/")) for name in models),
            access.reading("/", page),
            access.reading("/metrics", scraping(_ModelsCollector(models))),
            access.reading("/healthz", health, is_open=True),
        ]
    )


def _mount(name: str, model: Model) -> Mount:
    mount = Mount(f"/models/{name}", app_of(model, model, model=name))
    mount.path_regex = re.compile(mount.path_regex.pattern, re.DOTALL)  # an id may have a line end
    return mount


def _summary(model: Model) -> Data:
    try:
        model.check()
        with model.view() as view:
            rows = view.rows
            firing = [alert["rule"] for alert in view.alerts if alert["state"] == FIRING]
            missing = [
                f"{source['name']} is missing"
                for source in view.sources.values()
                if source["state"] == "missing"
            ]
    except StateError as error:
        state = (
            "failed" if model.failure else "failing" if model.has_started.is_set() else "starting"
        )
        return {"state": state, "detail": printable(str(error)), "counts": ["", ""]}
    return {
        "state": "firing" if firing else "missing" if missing else "ok",
        "detail": printable(", ".join(dict.fromkeys(firing + missing))),
        "counts": [f"{rows['used'] + rows['unlabelled']:,}", f"{rows['used']:,}"],
    }


class _ModelsCollector(Collector):
    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models = models

    def describe(self) -> Iterable[Metric]:
        return ()

    def collect(self) -> Iterable[Metric]:
        up = GaugeMetricFamily("streameval_model_up", "Whether a model runs.", labels=["model"])
        families: dict[str, Metric] = {up.name: up}
        for name, model in self._models.items():
            try:
                own = list(MonitorCollector(model).collect())
            except StateError:
                own = []
            up.add_metric([name], bool(own))
            for family in own:
                samples, family.samples = family.samples, []
                families.setdefault(family.name, family).samples += [
                    sample._replace(labels=of_model(sample.labels, name)) for sample in samples
                ]
        return families.values()
