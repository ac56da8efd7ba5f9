"""The report as data and as text, and what importing the package costs."""

import json
import math
import pickle
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import streameval as se
from tests.pipeline.test_segment_values import make_log
from tests.streams import make_stream


def test_the_shape_of_a_report():
    evaluator = se.BinaryEvaluator()
    evaluator.update_many([0, 1, 1], [0.2, 0.4, 3.0])
    data = json.loads(json.dumps(evaluator.report().to_dict(), allow_nan=False))
    assert (data["schema"], data["task"], data["n"]) == (1, "binary", 3)
    assert json.dumps(data["confusion"]) == '{"tp": 1, "fp": 0, "fn": 1, "tn": 1}'
    assert (data["metrics"]["brier"], data["bounds"]["roc_auc"]) == (None, [1, 1])
    assert "rows" not in data
    assert "Undefined because some scores are outside [0, 1]: log_loss" in str(evaluator.report())


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize("n", [0, 1, 50])
def test_every_undefined_value_has_a_reason(task, n):
    stream = make_stream(task, 1, weighted=False)[:n]
    report = stream.at_once(stream.evaluator()).report()
    undefined = {key for key, value in report.to_dict()["metrics"].items() if value is None}
    assert undefined == set(report.undefined)
    assert all(reason in " ".join(str(report).split()) for reason in report.undefined.values())


def test_a_name_stays_text_in_a_terminal_and_a_notebook():
    segmented = se.Segmented(se.MulticlassEvaluator(), by="shop")
    segmented.update("<b>\x1b[2J", y_pred="[red]", segment={"shop": "<img src=x>\r"})
    text, html = str(segmented.report()), segmented.report()._repr_html_()
    assert r"<b>\x1b[2J" in text
    assert "[red]" in text
    assert not {"\x1b", "\r"} & set(text)
    assert "&lt;img src=x&gt;" in html
    assert "<b>" not in html


def test_any_figure_is_found_by_its_key():
    log = make_log(0)
    options = {"reference": make_log(1), "challenger": "score", "by": "vip"}
    report = se.replay_log(log.assign(label=log.label.where(log.index < 450)), **options).report()
    data = report.to_dict()
    found, diff = data["traffic"], data["comparison"]["metrics"]["recall"]
    assert report.figure("recall") == (data["metrics"]["recall"], report.intervals["recall"], None)
    assert report.figure("n").value == 450
    assert report.figure("coverage").value == 0.75
    assert report.figure("flag_rate").value == (log.score > 0.5).mean()
    assert report.figure("psi").value == found["psi"]
    value, interval, _ = report.figure("estimated_f1")
    assert [value, list(interval)] == [data["estimated"]["f1"], data["estimated_intervals"]["f1"]]
    value, interval, _ = report.figure("recall_diff")
    assert [value, list(interval)] == [0, diff["interval"]]


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("roc_auc", "there are no samples"),
        ("flag_rate", "the report has no flag_rate"),
        ("estimated_recall", "there is no estimate"),
        ("recall_diff", "nothing is compared"),
        ("recal", "the report has no recal"),
    ],
)
def test_a_figure_that_a_report_lacks_has_a_reason(key, reason):
    figure = se.BinaryEvaluator().report().figure(key)
    assert math.isnan(figure.value)
    assert figure.reason == reason


def test_reports_that_an_earlier_release_pickled_open_whole():
    """Each is stored with the JSON and the text that its release gave."""

    def with_source(part):
        return part | {"estimated_from": "reference"} if "estimated" in part else part

    def words(text):
        """That release had the tables in another order, and two digits of a tiny p-value."""
        text = re.sub(r"\b0\.000\d\d\b", lambda p: f"{float(p[0]):.1g}", text)
        return Counter(
            word.strip(",.") for word in text.split() if set(word) != {"-"} or word == "-"
        )

    stored = Path(__file__).parent / "fixtures" / "format-1" / "reports.pickle"
    for report, data, text in pickle.loads(stored.read_bytes()):
        data = json.loads(json.dumps(data), object_hook=with_source)
        for twin in (report, pickle.loads(pickle.dumps(report))):
            assert twin.to_dict() == data
            assert not words(text) - words(str(twin))


def test_importing_loads_only_numpy_and_sortedcontainers():
    script = (
        "import sys; before = set(sys.modules); import streameval\n"
        "loaded = [sys.modules[name] for name in set(sys.modules) - before]\n"
        "print(*{m.__name__.split('.')[0] for m in loaded if getattr(m, '__file__', None)})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(loaded) - sys.stdlib_module_names <= {"streameval", "numpy", "sortedcontainers"}


def test_the_text_has_numbered_classes_in_the_order_of_their_numbers():
    evaluator = se.MulticlassEvaluator()
    evaluator.update_many(["2", "10", "10", "1"], y_pred=["2", "10", "2", "1"])
    lines = [line.split() for line in str(evaluator.report()).splitlines()]
    rows = [line for line in lines if line[:1] in (["1"], ["2"], ["10"])]
    assert [row[0] for row in rows] == ["1", "2", "10"] * 2
    assert rows[-1] == ["10", "0", "1", "1"]
