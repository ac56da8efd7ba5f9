"""Estimates without labels: their values, their intervals, their test, and the laws."""

import copy
import pickle
from functools import reduce

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import streameval as se
from streameval.accumulators.sketch import Sketch
from streameval.metrics.calibration import Calibration
from tests.streams import NAMES, assert_same_report, binary_reference, make_stream
from tests.test_laws import ORDER_FREE, any_window, held_by, order_free_window, pieces

any_task = pytest.mark.parametrize("task", ["binary", "multiclass"])


def draw(rng, size, centre=-1.0, spread=2.2, *, slope=2.0, bias=1.0, signal=1.0):
    """Labels, and the scores of a model that is overconfident unless told."""
    odds = rng.normal(centre, spread, size)
    return rng.random(size) < expit(signal * odds), expit(slope * odds + bias)


def evaluator_of(labels, scores, weight=1.0, **settings):
    evaluator = se.BinaryEvaluator(**settings)
    evaluator.update_many(labels, scores, weight=weight)
    return evaluator


def live_of(reference, scores, **columns):
    live = se.LabelFreeEvaluator(reference)
    live.update_many(scores, **columns)
    return live


def isotonic(labels, scores, weights=None):
    return IsotonicRegression(out_of_bounds="clip").fit(scores, labels, weights).predict


def as_two_samples(chances, scores, weights=1.0):
    """Each score as a positive and as a negative."""
    both = np.append(chances * weights, (1 - chances) * weights)
    return np.arange(len(both)) < len(scores), np.tile(scores, 2), both


@pytest.mark.parametrize("scale", [np.asarray, lambda s: 700 * s - 3, np.log])
def test_every_metric_is_scikit_learns_on_isotonic_chances(scale):
    rng = np.random.default_rng(0)
    (labels, known), (_, scores) = draw(rng, 3000), draw(rng, 1000, 0, 1.5)
    known, scores, threshold = scale(known), scale(scores), float(scale(0.5))
    then, now = rng.choice([0.5, 1, 3], 3000), rng.choice([0, 1, 2.5], 1000)
    live = live_of(evaluator_of(labels, known, then, threshold=threshold), scores, weight=now)
    chances = isotonic(labels, known, then)(scores)
    expected = binary_reference(*as_two_samples(chances, scores, now), threshold)
    estimated = live.report(expected).to_dict()["estimated"]
    assert estimated.keys() == expected.keys() - {"log_loss", "brier", "ece"}
    assert estimated == pytest.approx({key: expected[key] for key in estimated}, abs=1e-9)
    assert (live.f1(), live.roc_auc()) == (estimated["f1"], estimated["roc_auc"])
    assert live.flag_rate() == pytest.approx(np.average(scores > threshold, weights=now))


def test_sound_probabilities_and_logits_are_taken_at_their_word():
    rng, trusted = np.random.default_rng(1), 0
    for _ in range(20):
        (labels, known), (_, scores) = (draw(rng, 1000, slope=1, bias=0) for _ in range(2))
        live = live_of(evaluator_of(labels, known), scores)
        trusted += live.precision() == pytest.approx(scores[scores > 0.5].mean())
        logits = [np.log(each / (1 - each)) for each in (known, scores)]
        twin = live_of(evaluator_of(labels, logits[0], threshold=0), logits[1])
        assert (twin.recall(), twin.psi()) == pytest.approx((live.recall(), live.psi()), abs=1e-4)
    assert trusted >= 14  # four in five are expected


def test_given_decisions_count_in_the_references_own_words():
    reference = se.BinaryEvaluator(positive="fraud")
    reference.update_many(["ok", "ok", "ok", "fraud", "ok", "fraud"], [1, 1, 1, 1, 5, 5])
    live = live_of(reference, [1, 5], y_pred=["fraud", "ok"])
    live.update(5, y_pred="fraud")
    assert (live.precision(), live.recall()) == pytest.approx((0.75 / 2, 0.75 / 1.25))


def test_classes_are_calibrated_against_the_rest():
    rng = np.random.default_rng(2)
    odds = rng.normal(0, 2, (5000, 4))
    labels, scores = (odds + rng.gumbel(size=odds.shape)).argmax(1), softmax(2 * odds, axis=1)
    reference = se.MulticlassEvaluator(range(4))
    reference.update_many(labels[:4000], scores[:4000])
    live, new = live_of(reference, scores[4000:]), scores[4000:]
    chances = np.array(
        [isotonic(labels[:4000] == c, scores[:4000, c])(new[:, c]) for c in range(4)]
    )
    chances = np.minimum(chances / chances.sum(0).mean(), 1)
    truths, said = np.arange(4).repeat(1000), np.tile(new.argmax(1), 4)
    weights = {"sample_weight": chances.ravel()}
    assert live.accuracy() == pytest.approx(sk.accuracy_score(truths, said, **weights), abs=1e-3)
    assert live.recall() == pytest.approx(sk.recall_score(truths, said, average="macro", **weights))
    parts = (as_two_samples(chances[c], new[:, c]) for c in range(4))
    aucs = [sk.roc_auc_score(y, s, sample_weight=w) for y, s, w in parts]
    assert live.roc_auc() == pytest.approx(np.mean(aucs))
    distances = [ks_2samp(new[:, c], scores[:4000, c], method="asymp")[0] for c in range(4)]
    assert live.ks_distance() == pytest.approx(max(distances))
    assert live.class_rates() == pytest.approx({str(c): (said == c).mean() for c in range(4)})


@pytest.mark.parametrize(("max_bins", "error"), [(None, 1e-12), (500, 3e-3)])
def test_drift_is_scipys_distance_and_the_textbook_index(max_bins, error):
    rng = np.random.default_rng(3)
    (labels, known), (_, scores) = draw(rng, 5000), draw(rng, 3000, 0, 1.5)
    live = live_of(evaluator_of(labels, known, max_bins=max_bins), scores)
    edges = np.quantile(known, np.arange(1, 10) / 10, method="inverted_cdf")
    now, then = (np.bincount(np.searchsorted(edges, s)) / len(s) for s in (scores, known))
    assert live.psi() == pytest.approx(((now - then) * np.log(now / then)).sum(), abs=5 * error)
    assert live.ks_distance() == pytest.approx(ks_2samp(known, scores)[0], abs=error)
    bins = live.report().to_dict()["traffic"]["score_bins"]
    assert [bins["now"], bins["reference"]] == pytest.approx(np.array([now, then]), abs=3 * error)
    assert len(bins["edges"]) == 11


@pytest.mark.parametrize(
    ("known", "size", "model"),
    [(300, 3000, {}), (5000, 60, {}), (3000, 1000, {}), (1000, 3000, {"slope": 1.1, "bias": 0.1})],
)
@pytest.mark.slow
def test_intervals_hold_what_the_labels_give_under_shifted_inputs(known, size, model):
    rng, held, widths, errors = np.random.default_rng(4), [], [], []
    for _ in range(150):
        reference = evaluator_of(*draw(rng, known, **model), max_bins=400)
        labels, scores = draw(rng, size, -0.3, 1.5, **model)
        live, truth = live_of(reference, scores), evaluator_of(labels, scores, max_bins=400)
        for name in ("accuracy", "precision", "recall", "f1", "roc_auc"):
            low, high = live.interval(name)
            held.append(low <= truth.metric(name) <= high)
            widths.append((high - low) / 2)
            errors.append((low + high) / 2 - truth.metric(name))
    assert np.reshape(held, (-1, 5)).mean(0).min() >= 0.9
    assert np.mean(widths) < 2 * 1.96 * np.std(errors)  # and not by being wide


def sketch_of(labels, scores):
    sketch = Sketch(500)
    sketch.add_many(labels, scores, None)
    return sketch


@pytest.mark.parametrize("known", [300, 20_000])
@pytest.mark.parametrize("labelled", ["all", "flagged", "weighted"])
def test_a_steady_model_is_never_contradicted_however_often_it_is_asked(known, labelled):
    rng = np.random.default_rng(5)
    for _ in range(10):
        calibration, seen = Calibration(sketch_of(*draw(rng, known))), Sketch(500)
        for size in np.geomspace(1, 8000, 30).astype(int):
            labels, scores = draw(rng, size, -0.3, 1.8)
            rates = np.where((scores > 0.5) | (labelled == "all"), 1, 0.03)
            kept = rng.random(size) < rates
            weights = 1 / rates[kept] if labelled == "weighted" else None
            seen.add_many(labels[kept], scores[kept], weights)
            assert calibration.contradiction(seen) is None


@pytest.mark.parametrize(("signal", "size"), [(-1, 100), (0.3, 600), (0.7, 10_000)])
def test_labels_contradict_concept_drift_even_where_the_prevalence_stays(signal, size):
    rng = np.random.default_rng(6)
    for _ in range(5):
        calibration = Calibration(sketch_of(*draw(rng, 20_000, 0)))
        assert calibration.contradiction(sketch_of(*draw(rng, size, 0, signal=signal)))


def test_bad_references_are_refused_with_the_cause():
    decisions = se.BinaryEvaluator()
    decisions.update_many([0, 1], y_pred=[0, 1])
    for reference, message in [
        (se.BinaryEvaluator(), "no sample with both a label and a score"),
        (decisions, "no sample with both a label and a score"),
        (evaluator_of([1, 1], [0.2, 0.9]), "labels of the reference are of one class"),
        (se.MultilabelEvaluator(["a"]), "not multilabel"),
        ("log.csv", "a reference is an evaluator"),
    ]:
        with pytest.raises(se.InputError, match=message):
            se.LabelFreeEvaluator(reference)


def test_doubtful_references_are_cautioned_with_the_cause():
    labels, scores = draw(np.random.default_rng(7), 2000)
    logits = np.log(scores / (1 - scores))

    def notes(labels, known, now):
        return " ".join(live_of(evaluator_of(labels, known), now).report().notes)

    assert notes(labels, scores, scores) == ""
    assert list(live_of(evaluator_of(labels, logits), logits).report().cautions) == ["threshold"]
    assert np.isnan(live_of(evaluator_of(labels, scores), logits).roc_auc())
    assert "The reference is small" in notes(labels[:40], scores[:40], scores[:40])
    assert "no more often positive" in notes(~labels, scores, scores)
    for known, now in [(scores, logits), (logits, scores), (100 * scores, scores), (scores, [70])]:
        assert "another scale" in notes(labels, known, now)


def test_bad_questions_and_bad_scores_are_refused():
    live = se.LabelFreeEvaluator(evaluator_of([0, 1], [0.2, 0.9]))
    assert np.isnan([live.f1(), live.psi(), live.flag_rate(), *live.interval("f1")]).all()
    live.update(0.9)
    other = se.LabelFreeEvaluator(evaluator_of([0, 1], [0.2, 0.8]))
    for call, message in [
        (lambda: live.metric("log_loss"), "has no estimate"),
        (lambda: live.interval("ks"), "has no interval"),
        (lambda: live.f1("macro"), "takes no average"),
        (live.class_rates, "flag_rate"),
        (lambda: live.update(None), "score"),
        (lambda: live.update_many([0.1, np.nan]), "score"),
        (lambda: live.update_many([0.1, 0.2], y_pred=[1]), "y_pred"),
        (lambda: live.revert(0.3), "not counted"),
        (lambda: live.merge(other), "differ in reference"),
    ]:
        with pytest.raises(se.InputError, match=message):
            call()
    assert live.n == 1


def test_the_reference_is_copied():
    reference = evaluator_of([0, 1, 1], [0.2, 0.9, 0.2])
    live = live_of(reference, [0.2, 0.9])
    reference.update(0, 0.9)
    assert live.precision() == 1


class Unlabelled:
    """Lets a stream feed a `LabelFreeEvaluator`."""

    def __init__(self, task, window=None):
        past = make_stream(task, 9, 600)
        self.live = se.LabelFreeEvaluator(past.at_once(past.evaluator()), window=window)

    def fed(self, *streams):
        live = self.live.empty_copy()
        for stream in streams:
            live.update_many(stream.scores, weight=stream.weights, time=stream.times)
        return live


def singly(stream, method):
    stream.one_by_one(lambda truth, score, **options: method(score, **options))


@any_task
@any_window
def test_one_at_a_time_equals_any_batching_and_what_the_window_holds(task, window):
    stream, new = make_stream(task, 0), Unlabelled(task, window)
    singly(stream, (live := new.fed()).update)
    assert_same_report(new.fed(*pieces(stream, 0)), live)
    held = Unlabelled(task).fed(held_by(window, stream))
    report, expected = (each.report().to_dict() for each in (live, held))
    assert report["estimated"] == pytest.approx(expected["estimated"])
    assert (live.n, live.psi()) == (held.n, pytest.approx(held.psi()))
    assert task == "binary" or list(report["classes"]) == NAMES


@any_task
@order_free_window
def test_merge_revert_and_weights(task, window):
    stream, new = make_stream(task, 1), Unlabelled(task, window)
    merged = reduce(se.LabelFreeEvaluator.merge, map(new.fed, reversed(pieces(stream, 1))))
    assert_same_report(merged, new.fed(stream), ["late"])

    is_extra = (np.arange(len(stream)) % 3 == 0) & (stream.times < stream.times.max())
    singly(stream[is_extra], merged.revert)
    assert_same_report(merged, new.fed(stream[~is_extra]), ["late"])

    heavy = new.fed(stream.weighted(stream.weights * np.where(is_extra, 3, 1)))
    repeated = new.fed(stream, stream[is_extra], stream[is_extra])
    assert_same_report(heavy, repeated, ["/n", "_n", "intervals", "late"])


@any_task
@any_window
def test_save_then_load_equals_itself(task, window, tmp_path):
    stream, new = make_stream(task, 2), Unlabelled(task, window)
    (live := new.fed(stream[:300])).save(tmp_path / "a.seval")
    for twin in (se.load(tmp_path / "a.seval"), pickle.loads(pickle.dumps(live)), copy.copy(live)):
        singly(stream[300:], twin.update)
        assert_same_report(twin, new.fed(stream))
        assert window not in ORDER_FREE or twin.merge(live.empty_copy()).n == twin.n
