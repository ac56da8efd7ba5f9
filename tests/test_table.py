"""A row of the metric table reaches every output, and may take a parameter."""

import csv
import io

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from sklearn import metrics as sk

import streameval as se
from streameval.errors import called_from
from streameval.metrics.counts import ratio
from streameval.metrics.intervals import share
from streameval.metrics.table import LOWER, METRICS, CountMetric
from streameval.monitor.alerts.rules import AlertRule
from streameval.pipeline.gates import judge
from streameval.pipeline.rules import Rule
from streameval.reports import spreadsheet
from streameval.reports.page import page_data

RNG = np.random.default_rng(10)
KINDS = RNG.integers(3, size=600)
TRUTHS = KINDS[:, None] == np.arange(3)
SCORES = (TRUTHS * 0.3 + RNG.random((600, 3)) * 0.7).round(3)


def fed(task, **settings):
    if task == "binary":
        evaluator, columns = se.BinaryEvaluator(**settings), (TRUTHS[:, 0], SCORES[:, 0])
    elif task == "multiclass":
        evaluator, columns = se.MulticlassEvaluator(range(3), **settings), (KINDS, SCORES)
    else:
        evaluator, columns = se.MultilabelEvaluator(list("abc"), **settings), (TRUTHS, SCORES)
    evaluator.update_many(*columns)
    return evaluator


def test_a_new_row_reaches_reports_gates_series_and_alerts(monkeypatch):
    row = CountMetric("fdr", lambda tp, fp, fn, tn: ratio(fp, tp + fp), LOWER, share("fp", "tp"))
    monkeypatch.setitem(METRICS, "fdr", row)
    fdr = 1 - sk.precision_score(TRUTHS[:, 0], SCORES[:, 0] > 0.5)
    report = fed("binary").report()
    low, high = report.intervals["precision"]
    assert report.metrics["fdr"] == pytest.approx(fdr)
    assert report.intervals["fdr"] == pytest.approx((1 - high, 1 - low))
    assert judge(report, [Rule.parse("fdr < 0.01")]) != []

    classes, labels = fed("multiclass").report(), fed("multilabel").report()
    macro = sk.precision_score(KINDS, SCORES.argmax(1), average="macro")
    assert classes.metrics["fdr_macro"] == pytest.approx(1 - macro)
    assert labels.classes["a"].metrics["fdr"] == pytest.approx(fdr)
    assert {"fdr_weighted", "fdr_micro", "fdr_samples"} <= set(labels.metrics)
    assert str(AlertRule.parse("fdr_micro>.1", "multilabel", [])) == "fdr_micro > 0.1"

    with se.Monitor(se.BinaryEvaluator(), alerts="fdr > 0.05") as monitor:
        for number, (truth, score) in enumerate(zip(TRUTHS[:, 0], SCORES[:, 0], strict=True)):
            monitor.log_prediction(number, score)
            monitor.log_label(number, truth)
        assert [alert["state"] for alert in monitor.report().to_dict()["alerts"]] == ["firing"]
        registry = CollectorRegistry()
        registry.register(monitor.collector())
        series = [sample for family in registry.collect() for sample in family.samples]
    assert pytest.approx(fdr) in [s.value for s in series if s.labels.get("metric") == "fdr"]


@pytest.mark.parametrize("beta", [0, 0.5, 2])
def test_a_parameter_is_part_of_the_name(beta):
    evaluator, key = fed("binary"), f"fbeta({beta})"
    wanted = pytest.approx(sk.fbeta_score(TRUTHS[:, 0], SCORES[:, 0] > 0.5, beta=beta))
    report = evaluator.report([key, "recall"])
    assert list(report.metrics) == [*evaluator.report().metrics, key]
    assert report.metrics[key] == evaluator.metric(key) == wanted
    assert evaluator.bounds(key) == (wanted, wanted)
    assert report.intervals[key] == evaluator.interval(key)
    assert judge(report, [Rule.parse(f"{key}>0.1")]) == []
    assert se.BinaryEvaluator().report([key]).undefined[key] == "there are no samples"


@pytest.mark.parametrize("beta", [0.5, 2])
def test_the_interval_of_fbeta_covers_the_true_value(beta):
    rng, cells = np.random.default_rng(1), [0.15, 0.05, 0.1, 0.7]
    true = (1 + beta**2) * 0.15 / ((1 + beta**2) * 0.15 + beta**2 * 0.1 + 0.05)
    covered = 0
    for counts in rng.multinomial(400, cells, size=1000):
        evaluator = se.BinaryEvaluator()
        truths, said = np.repeat([[1, 0, 1, 0], [1, 1, 0, 0]], counts, axis=1)
        evaluator.update_many(truths, y_pred=said)
        low, high = evaluator.interval(f"fbeta({beta})")
        covered += low <= true <= high
    assert 930 <= covered <= 970


@pytest.mark.parametrize("key", ["fbeta(2)_weighted", "fbeta_weighted(2)"])
def test_a_report_of_classes_takes_any_average(key):
    evaluator, said = fed("multiclass", max_bins=16), SCORES.argmax(1)
    report = evaluator.report([key, "ks_macro"])
    wanted = sk.fbeta_score(KINDS, said, beta=2, average="weighted")
    assert report.metrics[key] == evaluator.metric(key) == pytest.approx(wanted)
    each = [part.metrics["fbeta(2)"] for part in report.classes.values()]
    assert each == pytest.approx(sk.fbeta_score(KINDS, said, beta=2, average=None))
    assert evaluator[1].report(["fbeta(2)"]).metrics["fbeta(2)"] == each[1]
    low, high = report.bounds["ks_macro"]
    assert low < fed("multiclass").ks() < high


def test_every_output_shows_a_further_metric():
    evaluator, key = fed("multiclass"), "fbeta_micro(0.5)"
    report = evaluator.report([key])
    lines = [line.split() for line in str(report).splitlines()]
    assert ["fbeta(0.5)", f"{report.metrics[key]:.4f}"] in lines
    assert next(line for line in lines if line[:1] == ["class"])[-1] == "fbeta(0.5)"
    (row,) = csv.DictReader(io.StringIO(spreadsheet.render(report)))
    assert float(row[key]) == report.metrics[key]
    sections = {section["id"]: section for section in page_data(report, evaluator)["sections"]}
    assert "Fbeta(0.5)" in [column["title"] for column in sections["classes"]["columns"]]
    assert "fbeta(0.5)" in [row[0] for t in sections["metrics"]["tables"] for row in t["rows"]]


@pytest.mark.parametrize(
    ("task", "key", "cause"),
    [
        ("binary", "recal", "no metric 'recal'; did you mean recall"),
        ("binary", "f_beta(2)", r"did you mean fbeta\(2\)"),
        ("binary", "f1_macro", "no metric 'f1_macro'"),
        ("binary", "hamming_loss", "no metric"),
        ("binary", "fbeta", r"needs beta, as in fbeta\(2\)"),
        ("binary", "fbeta(x)", "beta must be a number, not 'x'"),
        ("binary", "fbeta(-1)", "0 or more"),
        ("binary", "fbeta(1e999)", "finite"),
        ("binary", "fbeta(2", "no metric"),
        ("binary", "fbeta(2\n)", "beta must be a number"),
        ("binary", "recall(2)", "takes no parameter"),
        ("binary", None, "no metric None"),
        ("multiclass", "fbeta(2)", r"as in fbeta\(2\)_macro"),
        ("multiclass", "f2_macro", "no metric 'f2_macro'; did you mean f1_macro"),
        ("multiclass", "f1_samples", "multilabel tasks only"),
        ("multiclass", "recall_macro_pr", "f1 and fbeta only"),
        ("multilabel", "ks_samples", "no average over samples"),
        ("multilabel", "hamming_loss_macro", "takes no average"),
    ],
)
def test_a_bad_key_is_refused_before_any_sample(task, key, cause):
    with pytest.raises(se.InputError, match=cause):
        fed(task).empty_copy().report([key])


def test_an_alert_names_a_bad_parameter():
    with pytest.raises(se.InputError, match="beta must be"):
        AlertRule.parse("fbeta(-1) < 0.5", "binary", [])


@pytest.mark.parametrize(
    ("caller", "advice", "names"),
    [
        ("library", "max_bins, or set it to None,", "max_bins|threshold|the n of Last|classes="),
        ("replay_log", "max_bins, or give exact=True,", "max_bins|threshold|window=|classes="),
        ("command", "--max-bins, or give --exact,", "--max-bins|--threshold|--window|--classes"),
    ],
)
def test_messages_are_written_for_their_caller(caller, advice, names):
    max_bins, threshold, window, classes = names.split("|")
    faults = {
        f"^{max_bins} must": lambda: se.BinaryEvaluator(max_bins=1),
        f"^{threshold} must": lambda: se.BinaryEvaluator(threshold=np.inf),
        f"^{window} must": lambda: se.Last(0),
        f"not in {classes} ": lambda: se.MulticlassEvaluator(["a"]).update("b", y_pred="a"),
    }
    with called_from(caller):
        assert f"raise {advice} to narrow" in fed("binary", max_bins=4).report().notes[0]
        for message, fault in faults.items():
            with pytest.raises(se.InputError, match=message):
                fault()
