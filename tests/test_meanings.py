"""What a program passes is read as it was meant, or refused with the cause."""

import pickle
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics as sk

import streameval as se
from streameval import river as rv
from streameval.server.serving import serving

TRUTH = [1, 0, 1, 0, 0, 1, 0, 1, 0, 0]
DECIDED = [1, 0, 1, 0, 1, 0, 0, 1, 0, 0]
TREES = ["ash", "elm", "oak"]
TRUE_TREES = [TREES[place] for place in (0, 0, 1, 1, 2, 2, 0, 1, 2, 0)]
CHANCES = np.random.default_rng(0).dirichlet([1, 1, 1], 10)


def spelled(values, negative, positive):
    return [positive if value else negative for value in values]


def one_by_one(template, y_true, y_pred):
    for truth, decision in zip(y_true, y_pred, strict=True):
        template.update(truth, y_pred=decision)
    return template


def at_once(template, y_true, y_pred):
    template.update_many(y_true, y_pred=y_pred)
    return template


def segmented(template, y_true, y_pred):
    whole = se.Segmented(template, by="site")
    whole.update_many(y_true, y_pred=y_pred, segment={"site": 1})
    return whole


def monitored(template, y_true, y_pred):
    with se.Monitor(template, wait="1h") as monitor:
        monitor.log_predictions(list(range(len(y_true))), y_pred=y_pred)
        monitor.log_labels(list(range(len(y_true))), y_true)
    return monitor


ROUTES = [one_by_one, at_once, segmented, monitored]


@pytest.mark.parametrize("route", ROUTES)
def test_an_outlier_detectors_predictions_are_refused(route):
    flagged = spelled(DECIDED, 1, -1)
    with pytest.raises(se.InputError, match=r"-1 may mean an outlier.*positive=1"):
        route(se.BinaryEvaluator(), TRUTH, flagged)
    with pytest.raises(se.InputError, match="-1 may mean"):
        route(se.MultilabelEvaluator(["a", "b"]), [[1, 0], [-1, 1]], [[1, 1], [1, 1]])
    report = route(se.BinaryEvaluator(positive=1), TRUTH, spelled(DECIDED, -1, 1)).report()
    assert report.metrics["f1"] == sk.f1_score(TRUTH, DECIDED)


def test_so_they_are_by_a_comparison_and_by_river():
    with pytest.raises(se.InputError, match="-1 may mean"):
        se.Comparison().update(0, y_pred=0, candidate_pred=-1)
    with pytest.raises(se.InputError, match="-1 may mean"):
        rv.F1().update(0, -1)


def test_a_refused_call_settles_no_coding():
    ev = se.BinaryEvaluator()
    with pytest.raises(se.InputError, match="score"):
        ev.update(-1, "high")
    with pytest.raises(se.InputError, match="length"):
        ev.update_many([-1, 1], [0.5])
    ev.update(0, 0.2)
    with pytest.raises(se.InputError, match="-1 may mean"):
        ev.update(-1, 0.2)
    assert ev.n == 1


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("positive", "no", "yes"),
    [("yes", "No", "Yes"), ("spam", b"ham", b"spam"), (True, "False", "True"), (1, "0.0", "1.0")],
)
def test_any_spelling_of_the_positive_class_is_positive(route, positive, no, yes):
    y_true, y_pred = (np.array(spelled(column, no, yes)) for column in (TRUTH, DECIDED))
    report = route(se.BinaryEvaluator(positive=positive), y_true, y_pred).report()
    assert report.metrics["f1"] == sk.f1_score(TRUTH, DECIDED)
    assert not report.cautions


@pytest.mark.parametrize("route", ROUTES)
def test_a_prediction_outside_the_classes_is_a_miss(route):
    y_pred = ["ash", "unsure", "elm", b"elm", "Oak", "ash", "ash", "?!", "oak", "oak"]
    meant = ["ash", "x", "elm", "elm", "oak", "ash", "ash", "x", "oak", "oak"]
    done = route(se.MulticlassEvaluator(TREES), TRUE_TREES, y_pred)
    report = (done if route is monitored else pickle.loads(pickle.dumps(done))).report()
    expected = {
        "accuracy": sk.accuracy_score(TRUE_TREES, meant),
        "mcc": sk.matthews_corrcoef(TRUE_TREES, meant),
        "cohen_kappa": sk.cohen_kappa_score(TRUE_TREES, meant),
    }
    for average in ("macro", "micro", "weighted"):
        expected[f"f1_{average}"] = sk.f1_score(TRUE_TREES, meant, labels=TREES, average=average)
    assert {key: report.metrics[key] for key in expected} == pytest.approx(expected)
    assert list(report.classes) == TREES
    assert report.confusion == {
        "classes": [*TREES, "(other)"],
        "matrix": sk.confusion_matrix(TRUE_TREES, meant).tolist(),
    }


def test_such_a_miss_can_be_reverted_and_a_position_is_no_miss():
    ev = se.MulticlassEvaluator([1, 2, 3])
    for y_pred in (1, -1, -1, "none"):
        ev.update(1, {1: 0.5, 2: 0.3, 3: 0.2}, y_pred=y_pred)
    for y_pred in (-1, -1, "none"):
        ev.revert(1, {1: 0.5, 2: 0.3, 3: 0.2}, y_pred=y_pred)
    assert (ev.accuracy(), ev.confusion().classes) == (1, [1, 2, 3])
    with pytest.raises(se.InputError, match="position"):
        ev.update(1, y_pred=0)


@pytest.mark.parametrize("y_true", [TRUE_TREES, [1 + TREES.index(name) for name in TRUE_TREES]])
def test_a_frame_of_unnamed_scores_needs_the_classes(y_true):
    frame = pd.DataFrame(CHANCES)
    with pytest.raises(se.InputError, match=r"only numbered.*classes="):
        se.MulticlassEvaluator().update_many(y_true, frame)
    with pytest.raises(se.InputError, match="only numbered"):
        se.MulticlassEvaluator().update(y_true[4], frame.iloc[4])
    ev = se.MulticlassEvaluator(sorted(set(y_true)))
    ev.update_many(y_true, frame)
    assert ev.log_loss() == pytest.approx(sk.log_loss(y_true, CHANCES))


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_matrix, pd.DataFrame])
def test_one_hot_labels_are_labels(form):
    one_hot = np.eye(3)[[TREES.index(name) for name in TRUE_TREES]]
    ev = se.MulticlassEvaluator(TREES)
    ev.update_many(form(one_hot[1:]), CHANCES[1:])
    ev.update(one_hot[0], CHANCES[0])
    assert ev.log_loss() == pytest.approx(sk.log_loss(TRUE_TREES, CHANCES))
    with pytest.raises(se.InputError, match="a 1 for its class"):
        ev.update_many(form(CHANCES), CHANCES)


def test_one_hot_columns_go_by_their_names():
    ev = se.MulticlassEvaluator()
    ev.update_many(pd.get_dummies(pd.Series(TRUE_TREES))[TREES[::-1]], y_pred=TRUE_TREES)
    assert ev.accuracy() == 1


def test_sparse_matrices_hold_labels_and_scores():
    y_true = CHANCES[::-1] > 0.3
    ev = se.MultilabelEvaluator(TREES)
    ev.update_many(sparse.csr_matrix(y_true[1:]), sparse.csr_array(CHANCES[1:]))
    ev.update(sparse.csr_matrix(y_true)[0], sparse.csr_matrix(CHANCES)[0])
    assert ev.f1("micro") == pytest.approx(sk.f1_score(y_true, CHANCES > 0.5, average="micro"))


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("other", ["Ash", " ash", "\N{FULLWIDTH LATIN SMALL LETTER A}sh"])
def test_two_spellings_of_a_class_are_refused_unless_they_are_kept_apart(route, other):
    with pytest.raises(se.InputError, match="may be spellings of one"):
        route(se.MulticlassEvaluator(), ["ash", "elm"], [other, "elm"])
    apart = route(se.MulticlassEvaluator(trust="spellings"), ["ash", "elm"], [other, "elm"])
    letters = route(se.MulticlassEvaluator(), ["c", "C"], ["c", "c"])
    assert apart.report().metrics["accuracy"] == letters.report().metrics["accuracy"] == 0.5


@pytest.mark.parametrize(("no", "yes"), [("No", "Yes"), (b"no", b"yes")])
def test_river_finds_the_score_of_a_class_under_any_spelling(no, yes):
    by_score, by_label, loss = rv.ROCAUC(pos_val="yes"), rv.ROCAUC(pos_val="yes"), rv.CrossEntropy()
    for truth, decided, score in zip(TRUTH, DECIDED, CHANCES[:, 0], strict=True):
        by_score.update((no, yes)[truth], {no: 1 - score, yes: score})
        by_label.update((no, yes)[truth], (no, yes)[decided])
        loss.update(("no", "yes")[truth], {no: 1 - score, yes: score})
    assert by_score.get() == pytest.approx(sk.roc_auc_score(TRUTH, CHANCES[:, 0]))
    assert by_label.get() == pytest.approx(sk.roc_auc_score(TRUTH, DECIDED))
    assert loss.get() == pytest.approx(sk.log_loss(TRUTH, CHANCES[:, 0]))
    with pytest.raises(se.InputError, match="the same names"):
        loss.update("yes", {0: 0.1, 1: 0.9})


def test_scores_from_0_do_not_go_with_labels_from_1():
    with pytest.raises(se.InputError, match="count from 1 and from 0"):
        se.MulticlassEvaluator().update_many([1, 2, 3], pd.DataFrame(np.eye(3), columns=[0, 1, 2]))


def test_segments_may_be_the_bins_of_a_cut():
    bins = pd.cut(pd.Series([5, 15, 15, 99]), [0, 10, 20])
    seg = se.Segmented(se.BinaryEvaluator(), by="age")
    seg.update_many([1] * 4, [0.9, 0.9, 0.1, 0.9], segment={"age": bins})
    assert [(key["age"], part.n) for key, part in seg.items()] == [
        ("(0, 10]", 1),
        ("(10, 20]", 2),
        (None, 1),
    ]
    assert seg.where(age=bins[1]).recall() == 0.5


def test_a_segment_that_a_rule_names_has_a_place_past_the_cap():
    log = pd.DataFrame({"label": 1, "score": [0.9] * 5 + [0.1] * 95, "site": [*"abcde", *"z" * 95]})
    result = se.replay_log(log, by="site", max_segments=2, require="recall == 0 where site=z")
    assert not result.failures
    assert [part.n for part in result.report().segments] == [1, 1, 95, 3]
    options = {"by": "site", "max_segments": 2, "alerts": "recall < 0.8 where site=z"}
    with se.Monitor(se.BinaryEvaluator(), **options) as monitor:
        monitor.log_predictions(log.index, log.score, segment=log)
        monitor.log_labels(log.index, log.label)
    assert monitor.report().to_dict()["alerts"][0]["state"] == "firing"


@pytest.fixture
def in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be set")
def test_a_naive_time_off_utc_needs_its_zone(in_new_york):
    now = datetime.now()
    with se.Monitor(se.BinaryEvaluator(), windows="1h") as monitor:
        with pytest.raises(se.InputError, match=r"no zone.*tz="):
            monitor.log_prediction(1, 0.9, time=now)
        with pytest.raises(se.InputError, match="no zone"):
            monitor.log_labels([1], [1], time=pd.Series([now]))
        monitor.log_prediction(1, 0.9, time=datetime.now(UTC))
        with monitor.serve() as url, pytest.raises(se.InputError, match="no zone"):
            se.Client(url).log_label(1, 1, time=now)
    with se.Monitor(se.BinaryEvaluator(), windows="1h", tz="-05:00") as monitor:
        monitor.log_prediction(1, 0.9, time=now)
        app = monitor.asgi(intake=True)
        with serving(app, "127.0.0.1", 0) as url, se.Client(url, tz="-05:00") as client:
            client.log_label(1, 1, time=now)
            client.log_prediction(2, 0.9, time=now)
    assert (monitor.report().windows["1h"].traffic.n, monitor.report().n) == (2, 1)


@pytest.mark.parametrize(
    ("positive", "labels", "flags"), [(2, (1, 2), (0, 1)), (-1, (0, 1), (1, -1))]
)
def test_two_codings_that_share_a_value_give_no_figure(positive, labels, flags):
    evaluator = se.BinaryEvaluator(positive=positive)
    evaluator.update_many(labels * 10, y_pred=flags * 10)
    assert np.isnan(evaluator.f1())
    assert list(evaluator.report().cautions) == ["positive"]
