"""The HTML around the page's data, with its styles and scripts inside it."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template
from plotly.offline import get_plotlyjs, get_plotlyjs_version

from streameval.reports.tables import Data

PLOTLY = f"plotly-{get_plotlyjs_version()}.js"

_SCRIPTS = (
    "page.js",
    "numbers.js",
    "tables.js",
    "charts.js",
    "timeline.js",
    "timepanel.js",
    "periods.js",
    "causes.js",
    "features.js",
    "thresholds.js",
    "explorer.js",
    "differences.js",
)


def render_shell(
    data: Data, *, scripts: Sequence[str] = (), styles: Sequence[str] = (), has_plotly: bool = True
) -> str:
    """A page that draws `data`. Further `scripts` and `styles` go in as they are, after its own.

    Unless it `has_plotly`, one of the scripts must fetch that from the page's `data-plotly`.
    """
    return _template().render(
        data=data,
        styles=[asset("page.css"), asset("differences.css"), *styles],
        scripts=[*([get_plotlyjs()] if has_plotly else []), *map(asset, _SCRIPTS), *scripts],
        plotly=None if has_plotly else PLOTLY,
    )


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(asset("page.html"))


def asset(name: str, package: str = "reports.page") -> str:
    return (files(f"streameval.{package}") / "assets" / name).read_text(encoding="utf-8")
