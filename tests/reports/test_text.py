"""The order of the text report, and how it fits a terminal."""

import re
from collections import Counter

import pytest

import streameval as se
from streameval.reports import text
from streameval.reports.tables import Table
from tests.reports.samples import frame, multiclass, multilabel


def headings(report):
    return re.findall(r"^(\S+).*\n---", str(report), re.MULTILINE)


def test_it_opens_with_the_main_metrics_and_the_parts():
    report = se.replay_log(frame(), by="shop", every="1w", metric="fbeta(2)").report()
    assert headings(report) == ["metric", "shop", "period", "true", "other"]
    _, main, *_, others = str(report).split("\n\n")
    first, rest = ([line.split()[0] for line in t.splitlines()[2:]] for t in (main, others))
    assert {"precision", "recall", "roc_auc", "fbeta(2)"} < set(first)
    assert len(first) <= 8
    assert sorted(first + rest) == sorted(report.metrics)


def test_a_monitors_windows_come_before_its_segments():
    with se.Monitor(se.BinaryEvaluator(), windows=["1h"], by=["shop"]) as monitor:
        monitor.log_prediction(1, 0.7, segment={"shop": "a"})
        monitor.log_label(1, True)
        monitor.flush()
        assert headings(monitor.report())[:3] == ["metric", "window", "shop"]


def test_why_a_main_metric_is_undefined_follows_its_table():
    evaluator = se.BinaryEvaluator()
    evaluator.update_many([0, 1], y_pred=[0, 1])
    paragraph = str(evaluator.report()).split("\n\n")[2]
    assert paragraph == "Undefined because no sample has a score: roc_auc, average_precision."


@pytest.mark.parametrize("width", [60, 80])
def test_it_fits_a_terminal_and_loses_no_number(width):
    log = frame().assign(other=lambda log: log.score**2)
    compared = se.replay_log(log, by="shop", every="1w", challenger="other", choose="f1")
    for source in (compared, multiclass(list("abcdefghijklmnop"))[0], multilabel(list("ab"))[0]):
        blocks = source.report()._layout()
        wide, narrow = text.render(blocks), text.render(blocks, width)
        assert max(map(len, narrow.splitlines())) <= width
        assert not Counter(re.findall(r"\d+", wide)) - Counter(re.findall(r"\d+", narrow))


def test_in_a_notebook_a_long_table_scrolls_and_says_so():
    html = se.replay_log(frame(), by="shop", every=15)._repr_html_()
    assert html.count("overflow: auto") == html.count("all its 40 rows") == 1
    assert "rows 586-600" in html


def test_a_table_is_narrowed_before_it_is_continued():
    table = Table.of_numbers(["name", "a_long_one", "n"], [["猫", "0.5000", "12"]])
    narrowed = ["      a_long_", "name      one   n", "----  -------  --", "猫     0.5000  12"]
    assert text.render([table], 17).splitlines() == narrowed
    assert text.render([table], 14).splitlines()[-4:] == ["", "name   n", "----  --", "猫    12"]
