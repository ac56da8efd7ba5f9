import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

import streameval as se
from tests.reports import samples
from tests.reports.samples import binary, probabilities, sigmoid

TRUTHS, SCORES = probabilities(400)
PLOTS = ("roc", "pr", "det", "scores", "calibration", "confusion")


def rates_at(threshold, truths, scores):
    predicted = scores > float(threshold)
    return predicted[~truths].mean(), predicted[truths].mean()


def counts_in(figure):
    return [[int(text.replace(",", "")) for text in row] for row in figure.data[0].text]


def test_plotly_is_loaded_only_for_a_plot():
    script = (
        "import sys, streameval; ev = streameval.BinaryEvaluator(); ev.report();"
        "assert not {'plotly', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_roc_is_scikit_learns_with_the_operating_point():
    line, point = binary(TRUTHS, SCORES, threshold=0.6).plot.roc().data
    fpr, tpr, _ = metrics.roc_curve(TRUTHS, SCORES, drop_intermediate=False)
    np.testing.assert_allclose([line.x, line.y], [fpr, tpr])
    assert (*point.x, *point.y) == pytest.approx(rates_at(0.6, TRUTHS, SCORES))


def test_pr_is_scikit_learns_in_steps():
    line, _ = binary(TRUTHS, SCORES).plot.pr().data
    precision, recall, _ = metrics.precision_recall_curve(TRUTHS, SCORES)
    np.testing.assert_allclose([line.x, line.y], [recall[-2::-1], precision[-2::-1]])
    assert line.line.shape == "vh"


def test_det_is_on_the_normal_scale():
    line, _ = binary(TRUTHS, SCORES).plot.det().data
    assert len(line.x) > 100
    for x, y, threshold in zip(line.x, line.y, line.text, strict=True):
        fpr, tpr = rates_at(threshold, TRUTHS, SCORES)
        assert (NormalDist().cdf(x), NormalDist().cdf(y)) == pytest.approx((fpr, 1 - tpr))


def test_a_perfect_det_is_off_the_scale_and_says_so():
    (note,) = binary([0, 1], [0.1, 0.9]).plot.det().layout.annotations
    assert note.text.startswith("EER 0.0000. Nothing is drawn")


@pytest.mark.parametrize("max_bins", [None, 4096])
def test_a_thinned_curve_has_real_points_and_keeps_its_area(max_bins):
    truths, scores = probabilities(20_000)
    figure = binary(truths, scores, max_bins=max_bins).plot.roc()
    line = figure.data[0]
    assert len(line.x) <= 2000
    assert "Not every threshold" in figure.layout.title.subtitle.text
    for x, y, threshold in list(zip(line.x, line.y, line.text, strict=True))[::20]:
        error = 1e-3 if max_bins else None  # where a split left a cut in doubt
        assert (x, y) == pytest.approx(rates_at(threshold, truths, scores), abs=error)
    area = metrics.roc_auc_score(truths, scores)
    assert metrics.auc(line.x, line.y) == pytest.approx(area, abs=1e-4)


def test_the_operating_point_follows_y_pred():
    _, point = binary([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9], y_pred=[1, 0, 0, 1]).plot.roc().data
    assert (point.x, point.y, point.text) == ((0.5,), (0.5,), ("as predicted",))


def test_calibration_is_scikit_learns():
    plot = binary(TRUTHS, SCORES).plot
    (line,) = plot.calibration(bins=5).data
    np.testing.assert_allclose(
        [line.y, line.x], calibration_curve(TRUTHS, SCORES, n_bins=5, strategy="uniform")
    )
    with pytest.raises(se.InputError, match="bins"):
        plot.calibration(bins=0)
    (reason,) = binary([0, 1], [-2, 3]).plot.calibration().layout.annotations
    assert "outside [0, 1]" in reason.text


def test_score_bars_are_shares_of_each_class():
    weights = np.random.default_rng(0).random(len(TRUTHS))
    bars = binary(TRUTHS, SCORES, weight=weights).plot.scores().data
    for trace, side in zip(bars, (~TRUTHS, TRUTHS), strict=True):
        heights, _ = np.histogram(SCORES[side], 40, (0, 1), weights=weights[side])
        np.testing.assert_allclose(trace.y, heights / heights.sum())


SCALES = {
    "tiny": lambda z: sigmoid(3 * z - 30),
    "saturated": lambda z: sigmoid(3 * z + 15),
    "logits": lambda z: 5 * z,
    "heavy tail": lambda z: np.exp(6 * z),
    "outlier": lambda z: np.append(z[:-1], 1e200),
    "narrow": lambda z: 0.5 + 1e-9 * z,
}


@pytest.mark.parametrize("scale", SCALES)
def test_scores_stay_readable_at_one_in_a_thousand(scale):
    truths, logits = samples.logits(40_000, prevalence=0.001)
    negatives, positives = binary(truths, SCALES[scale](logits), max_bins=None).plot.scores().data
    for trace in (negatives, positives):
        assert sum(trace.y) == pytest.approx(1)
        assert max(trace.y) < 0.3
    assert np.dot(positives.x, positives.y) > np.dot(negatives.x, negatives.y)


def test_grades_get_a_bar_each_and_a_threshold_between_them():
    grades = np.ceil(10 * SCORES)
    figure = binary(TRUTHS, grades, threshold=7).plot.scores()
    ticks = dict(zip(figure.layout.xaxis.ticktext, figure.layout.xaxis.tickvals, strict=True))
    assert list(ticks) == [str(grade) for grade in range(1, 11)]
    assert ticks["7"] < figure.layout.shapes[0].x0 < ticks["8"]
    sevens = (grades[~TRUTHS] == 7).sum()
    assert figure.data[1].hovertext[6].startswith(f"Score 7<br>Negatives: {sevens} (")
    np.testing.assert_allclose(
        figure.data[1].y, [(grades[TRUTHS] == grade).mean() for grade in range(1, 11)]
    )


def test_confusion_of_each_task():
    expected = metrics.confusion_matrix(TRUTHS, SCORES > 0.5, labels=[True, False])
    assert counts_in(binary(TRUTHS, SCORES).plot.confusion()) == expected.tolist()

    evaluator, truths, scores = samples.multiclass(["a", "b", "c"])
    expected = metrics.confusion_matrix(truths, scores.argmax(axis=1))
    assert counts_in(evaluator.plot.confusion()) == expected.tolist()

    evaluator, truths, scores = samples.multilabel(["a", "b"])
    expected = metrics.multilabel_confusion_matrix(truths, scores > 0.5).reshape(-1, 4)[:, ::-1]
    assert counts_in(evaluator.plot.confusion()) == expected.tolist()


def test_a_line_for_each_class_and_a_view_of_one():
    evaluator, truths, scores = samples.multiclass(["a", "b", "c"])
    lines = [trace for trace in evaluator.plot.roc().data if trace.showlegend]
    for place, (name, line) in enumerate(zip("abc", lines, strict=True)):
        area = metrics.roc_auc_score(truths == place, scores[:, place])
        assert line.name == f"{name} (AUC {area:.4f})"
        assert metrics.auc(line.x, line.y) == pytest.approx(area)
        assert evaluator[name].plot.roc().data[0].y == line.y
    negatives, positives = evaluator.plot.scores().data
    assert (negatives.name, positives.name) == ("Negatives (600)", "Positives (300)")


def test_many_classes_are_cut_to_the_largest_and_say_so():
    evaluator, truths, _ = samples.multiclass(list(range(40)))
    figure = evaluator.plot.confusion()
    assert "30 largest of 40" in figure.layout.title.subtitle.text
    *kept, others = np.sum(counts_in(figure), axis=1)
    assert sorted(kept) == sorted(np.bincount(truths))[-30:]
    assert others == len(truths) - sum(kept)
    assert "14 largest of 40" in evaluator.plot.pr().layout.title.subtitle.text


@pytest.mark.parametrize("case", samples.sparse_evaluators())
def test_an_undefined_plot_says_why(case):
    evaluator, reason = samples.sparse_evaluators()[case]
    figures = {name: getattr(evaluator.plot, name)() for name in PLOTS}
    assert reason in figures["roc"].layout.annotations[0].text
    assert all(figure.data or figure.layout.annotations for figure in figures.values())


def test_plots_show_the_window():
    evaluator = binary(TRUTHS, SCORES, window=se.Last(50))
    assert np.sum(counts_in(evaluator.plot.confusion())) == 50
