"""A chart as plain data, and the look that all charts share."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from streameval.accumulators.bins import Floats
from streameval.metrics.differences.contrast import DIFF
from streameval.metrics.names import ESTIMATED, split_key
from streameval.reports.tables import Data, Table, amount
from streameval.reports.text import printable

# Okabe and Ito's colours, which stay apart under colour blindness, less the faint yellow.
BLUE, ORANGE = "#0072b2", "#d55e00"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
PURPLE = "#8e4a9e"  # for estimates alone
AMBER = "#e8c06a"  # for pending predictions alone
INK, MUTED, GUIDE, GRID = "#1b2430", "#5b6675", "#98a2b0", "#eceff3"
GUIDE_LINE = {"color": GUIDE, "width": 1, "dash": "dot"}
LEGEND = {"tracegroupgap": 0}
FONT = "Inter, system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"

TITLES = {
    "f1": "F1",
    "fpr": "False positive rate",
    "npv": "NPV",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
    "ece_top": "ECE of the top class",
    "partial_auc": "Partial AUC",
    "recall_at_fpr": "Recall at FPR",
    "top_k_accuracy": "Top-k accuracy",
    "psi": "PSI",
    "ks_distance": "KS distance",
}

# Plotly reads <tags>, &entities;, %{templates} and $formulas$ in its labels.
_ENTITIES = {ord(char): f"&#{ord(char)};" for char in "<>&%$"}


def metric_title(key: str) -> str:
    """A key as a heading.

    >>> metric_title("roc_auc_macro"), metric_title("fbeta(0.5)_micro")
    ('ROC AUC, macro', 'Fbeta(0.5), micro')
    """
    if key.startswith(ESTIMATED):
        return f"{metric_title(key.removeprefix(ESTIMATED))}, estimated"
    if key.endswith(DIFF):
        return f"{metric_title(key.removesuffix(DIFF))}, candidate less baseline"
    name, average = split_key(key)
    stem, *argument = name.partition("(")
    title = "".join([TITLES.get(stem) or stem.replace("_", " ").capitalize(), *argument])
    return f"{title}, {average}" if average else title


def literal(value: object, limit: int = 24) -> str:
    """A user's value as a label that Plotly shows as it is, less its middle if it is long.

    >>> literal("<b>"), literal("a-very-long-name", limit=9)
    ('&#60;b&#62;', 'a-ve…name')
    """
    return _cut(printable(str(value)), limit).translate(_ENTITIES)


def literals(values: Iterable[object], limit: int = 24) -> list[str]:
    return [label.translate(_ENTITIES) for label in shortened(values, limit)]


def shortened(values: Iterable[object], limit: int = 24) -> list[str]:
    """Labels that stay apart: a cut spares the place where they differ.

    >>> shortened(["shop/north/returns", "shop/south/returns", "shop"], limit=9)
    ['…north/re…', '…south/re…', 'shop']
    """
    texts = [printable(str(value)) for value in values]
    cuts = [_cut(text, limit) for text in texts]
    labels = []
    for text, cut in zip(texts, cuts, strict=True):
        alike = {other for other, its in zip(texts, cuts, strict=True) if its == cut} - {text}
        shared = max((_shared_start(text, other) for other in alike), default=0)
        start = max(shared - limit // 4, 0)
        start += next((n + 1 for n, c in enumerate(text[start:shared]) if not c.isalnum()), 0)
        stop = start + limit - 1
        labels.append(f"…{text[start:stop]}{'…' * (stop < len(text))}" if alike else cut)
    repeats = Counter(labels)
    return [
        label if repeats[label] == 1 else f"{label} ({place})"
        for place, label in enumerate(labels, 1)
    ]


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2) :]}"


def finite(values: Iterable[float]) -> list[float | None]:
    """JSON has no NaN; Plotly leaves a gap for null."""
    return [float(value) if math.isfinite(value) else None for value in values]


def weight_text(weight: float) -> str:
    """A whole weight reads as a count."""
    return amount(int(weight) if float(weight).is_integer() and weight < 1e15 else weight)


def error_bars(values: Floats, low: Floats, high: Floats) -> Data:
    reach = {"array": finite(high - values), "arrayminus": finite(values - low)}
    return {"type": "data", "color": "rgba(0, 114, 178, 0.4)", "width": 0, **reach}


def axis(title: str = "", **settings: object) -> Data:
    return {
        **({"title": {"text": title, "standoff": 8, "font": {"size": 12}}} if title else {}),
        "ticklabelstandoff": 4,
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        **settings,
    }


def rate_axis(title: str) -> Data:
    return axis(title, range=[-0.035, 1.035], nticks=7)


def guide(x0: float | str, y0: float, x1: float | str, y1: float, **settings: object) -> Data:
    """A dotted line to compare with."""
    ends = {"x0": x0, "y0": y0, "x1": x1, "y1": y1}
    return {"type": "line", "line": GUIDE_LINE, "layer": "below", **ends, **settings}


@dataclass(frozen=True)
class Chart:
    """Plotly's traces and layout. `note` says how to read them, or why there are none.

    The page offers the `table` under the chart, and scrolls one narrower than `least_width`.
    """

    title: str
    note: str = ""
    traces: list[Data] = field(default_factory=list)
    layout: Data = field(default_factory=dict)
    table: Table | None = None
    least_width: int = 0

    @classmethod
    def undefined(cls, title: str, reason: str) -> "Chart":
        return cls(title, f"Undefined because {reason}.")

    def panel(self) -> Data:
        """For the page, which sets the title and the note itself."""
        layout = {
            "font": {"family": FONT, "size": 12, "color": MUTED},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
            "hovermode": "closest",
            "hoverlabel": {
                "bgcolor": "white",
                "bordercolor": GUIDE,
                "align": "left",
                "font": {"family": FONT, "color": INK},
            },
            "showlegend": False,
            "legend": LEGEND,
            **self.layout,
        }
        return {
            "title": self.title,
            "note": self.note,
            "data": self.traces,
            "layout": {"height": 300} | layout,
            "table": self.table and vars(self.table),
            "least_width": self.least_width,
        }

    def figure(self) -> Data:
        """For Plotly alone."""
        title = {"text": self.title, "x": 0, "xref": "paper", "font": {"size": 17, "color": INK}}
        layout = self.panel()["layout"] | {
            "template": "none",
            "height": self.layout.get("height"),
            "margin": {"l": 64, "r": 32, "t": 100, "b": 56},
            "title": title,
            "legend": LEGEND | {"title": self.layout.get("legend", {}).get("title")},
        }
        if self.traces:
            lines = textwrap.wrap(self.note, 80)
            title["subtitle"] = {"text": "<br>".join(lines)}
            layout["margin"]["t"] += 32 * max(len(lines) - 2, 0)  # the title is in its middle
        else:
            layout["xaxis"] = layout["yaxis"] = {"visible": False}
            layout["annotations"] = [{"text": self.note, "showarrow": False, "font": {"size": 14}}]
        return {"data": self.traces, "layout": layout}
