"""Wide rows among narrow ones: every route counts them rightly, and they widen no other row."""

import shutil
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from streameval.accumulators import sparse
from streameval.monitor.store.folder import FILE
from streameval.pipeline.events import Changes, Events, concatenated
from streameval.replay.join.spill import Spill
from tests.monitor.pieces import recorder_of, watched_once
from tests.pipeline.test_sparse_scores import START, column, written
from tests.replay.conftest import small_batches  # noqa: F401 - a fixture
from tests.replay.test_cluster import address, dask_client  # noqa: F401 - fixtures
from tests.service.servers import service

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.filterwarnings("ignore:.*sum to one"),
]

ROWS, CLASSES = 400, 40
WIDE = {"one": [170], "scattered": range(3, ROWS, 23), "block": range(100, 240)}
JOIN = {"task": "multiclass", "id": "id", "score": "score"}
each_mix = pytest.mark.parametrize("mix", WIDE)


def scores_of(rng, size, classes, wide):
    widths = (classes if row in wide else rng.integers(2, 4) for row in range(size))
    return [
        {f"c{name:03}": score for name, score in zip(names, shares.tolist(), strict=True)}
        for names, shares in (
            (rng.choice(classes, width, replace=False), rng.dirichlet([1] * width))
            for width in widths
        )
    ]


def cases(wide, size=ROWS, classes=CLASSES):
    """The challenger is wide in other rows than the first model."""
    rng = np.random.default_rng(0)
    own, rivals = (scores_of(rng, size, classes, wide) for _ in range(2))
    labels = [str(rng.choice([*a, *b])) for a, b in zip(own, rivals[::-1], strict=True)]
    return [
        {"id": str(n), "time": START + n, "label": labels[n], "score": own[n], "rival": rival}
        for n, rival in enumerate(reversed(rivals))
    ]


def having(rows, *names):
    return [{name: row[name] for name in ("id", *names)} for row in rows]


def from_sklearn(rows, model):
    names, labels = [f"c{name:03}" for name in range(CLASSES)], column(rows, "label")
    matrix = np.array([[row[model].get(name, 0) for name in names] for row in rows])
    return {
        "accuracy": sk.accuracy_score(labels, np.take(names, matrix.argmax(1))),
        "log_loss": sk.log_loss(labels, matrix, labels=names),
        "brier": sk.brier_score_loss(labels, matrix, labels=names),
    }


def assert_right(report, rows, challenged=None):
    wanted = from_sklearn(rows, "score")
    assert {name: report["metrics"][name] for name in wanted} == pytest.approx(wanted)
    for name, part in report["classes"].items():
        truths = [row["label"] == name for row in rows]
        auc = sk.roc_auc_score(truths, [row["score"].get(name, 0) for row in rows])
        assert part["metrics"]["roc_auc"] == pytest.approx(auc)
    for side, model in {"baseline": "score", "candidate": "rival"}.items() if challenged else ():
        for name, value in from_sklearn(challenged, model).items():
            assert report["comparison"]["metrics"][name][side] == pytest.approx(value)


@each_mix
def test_the_library(mix):
    rows, evaluator = cases(WIDE[mix]), se.MulticlassEvaluator()
    evaluator.update_many(column(rows, "label"), column(rows, "score"))
    assert_right(evaluator.report().to_dict(), rows)
    best = [sorted(row["score"], key=row["score"].get)[-2:] for row in rows]
    hits = [row["label"] in two for row, two in zip(rows, best, strict=True)]
    assert evaluator.top_k_accuracy(2) == pytest.approx(np.mean(hits))


def replays(folder, rows, **options):
    """Of one log, and of three. Then comes one in which just the wide challengers are given."""
    log = written(folder / "log.jsonl", rows)
    yield se.replay_log(log, **JOIN, challenger="rival", **options), rows
    options |= JOIN | {"labels_from": written(folder / "y.jsonl", having(rows[::-1], "label"))}
    log = written(folder / "old.jsonl", having(rows, "score"))
    for given in (rows, [row for row in rows if len(row["rival"]) == CLASSES]):
        rivals = written(folder / "new.jsonl", having(given[::-1], "rival"))
        yield se.replay_log(log, challenger_from=rivals, challenger="rival", **options), given


@each_mix
@pytest.mark.slow
def test_replay_and_its_join(tmp_path, small_batches, mix):  # noqa: F811
    for result, challenged in replays(tmp_path, rows := cases(WIDE[mix])):
        assert_right(result.report().to_dict(), rows, challenged)


@pytest.mark.slow
def test_dask(tmp_path, address, small_batches):  # noqa: F811
    rows = cases({*WIDE["scattered"], *range(100, 130)})
    for result, challenged in replays(tmp_path, rows, scheduler=address):
        assert_right(result.report().to_dict(), rows, challenged)


@each_mix
def test_a_monitor_that_restarts_from_its_journal(tmp_path, mix):
    rows = cases(WIDE[mix])
    with se.Monitor(se.MulticlassEvaluator(), state=tmp_path / "first") as monitor:
        for number, row in enumerate(rows):
            monitor.log_prediction(row["id"], row["score"], challenger=row["rival"])
            if number % 2:
                monitor.log_label(row["id"], row["label"])
            if number % 60 == 0:
                monitor.flush()
        monitor.flush()
        with recorder_of(monitor).core.lock:
            shutil.copytree(tmp_path / "first", tmp_path / "killed")
    with se.Monitor(se.MulticlassEvaluator(), state=tmp_path / "killed") as monitor:
        for row in rows[::2]:
            monitor.log_label(row["id"], row["label"])
        assert_right(monitor.report().to_dict(), rows, rows)


@each_mix
def test_watch(tmp_path, mix):
    rows = cases(WIDE[mix])
    log = written(tmp_path / "log.jsonl", having(rows, "time", "score", "rival"))
    labels = str(written(tmp_path / "labels.jsonl", having(rows[::-1], "label")))
    options = {"labels_from": labels, "challenger": "rival", "state": tmp_path / "state"}
    assert_right(watched_once(log, **JOIN, **options), rows, rows)


@each_mix
def test_serve(mix):
    rows = cases(WIDE[mix])
    with service(**JOIN, challenger="rival") as caller:
        for start in range(0, ROWS, 100):
            sent = having(rows[start : start + 100], "score", "rival")
            assert not caller.send("predictions", sent)
        assert not caller.send("labels", having(rows, "label"))
        assert_right(caller.report(), rows, rows)


def of_widths(widths):
    """Row `i` has the score `i` for each of its classes."""
    given = np.arange(max(widths)) < np.array(widths)[:, None]
    return sparse.as_sparse(np.where(given, np.arange(len(widths))[:, None], np.nan))


@pytest.mark.parametrize(
    "widths",
    [[5] * 999 + [1000], ([5] * 99 + [1000]) * 10, [1000] * 300 + [5] * 700, [0] * 999 + [1000]],
    ids=["one", "scattered", "block", "alone"],
)
def test_stored_events_come_back_and_follow_the_scores_given(widths):
    scores, rivals = of_widths(widths), of_widths(widths[::-1])
    events = Events(
        1000, times=np.arange(1000), scores=scores, challenger=Events(1000, scores=rivals)
    )
    stored = Changes(events, events[:0], events[5:6]).to_bytes()
    assert len(stored) < 3 * (scores.nbytes + rivals.nbytes + events.times.nbytes)
    back, none, one, _ = Changes.from_bytes(stored)
    assert (len(none), one.times.tolist(), back.times.tolist()) == (0, [5], list(range(1000)))
    for got, given in ((back.scores, scores), (back.challenger.scores, rivals)):
        for part in ("starts", "places", "values"):
            assert np.array_equal(getattr(got, part), getattr(given, part))


@pytest.mark.parametrize("name", ["scores", "challenger_scores"])
@pytest.mark.parametrize("others", [of_widths([2] * 900), np.ones((900, 2)), None])
def test_a_dense_row_widens_no_pool(name, others):
    rest = Events.of_columns({"decisions": np.zeros((900, 1), np.int16), name: others}, 900)
    wide = Events.of_columns({name: np.ones((1, 1000))}, 1)
    pool = concatenated([rest, wide, rest]).columns()[name]
    assert pool.counts.tolist() == [*(narrow := [0 if others is None else 2] * 900), 1000, *narrow]
    assert pool.nbytes < 100_000


def test_multilabel_scores_stay_dense_among_rows_without_any():
    decided = Events(900, decisions=np.zeros((900, 3), np.int8))
    assert concatenated([decided, Events(1, scores=np.ones((1, 3)))]).scores.shape == (901, 3)


@pytest.mark.slow
def test_one_wide_row_takes_no_more_memory_or_disk_than_its_own(tmp_path, monkeypatch):
    spilled, put = [], Spill.put
    monkeypatch.setattr(
        Spill, "put", lambda s, array: spilled.append(array.nbytes) or put(s, array)
    )

    def sizes(folder, wide):
        folder.mkdir()
        rows = cases(wide, 2000, 300)
        log = written(folder / "log.jsonl", having(rows, "time", "score", "rival"))
        labels = str(written(folder / "labels.jsonl", having(rows, "label")))
        options = JOIN | {"labels_from": labels, "challenger": "rival"}
        spilled.clear()
        se.replay_log(log, **options)
        watched_once(log, **options, state=folder)
        batch = column(rows, "label"), column(rows, "score")
        tracemalloc.start()
        try:
            se.MulticlassEvaluator().update_many(*batch)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        return np.array([peak, sum(spilled), (folder / FILE).stat().st_size])

    assert (sizes(tmp_path / "wide", [900]) < 1.3 * sizes(tmp_path / "narrow", [])).all()


def test_batches_shrink_for_many_wide_events_but_not_for_one():
    wide, narrow = dict.fromkeys(range(300), 0.001), {0: 0.5, 1: 0.5}
    with se.Monitor(se.MulticlassEvaluator()) as monitor:

        def size_after(ids, score):
            for id_ in ids:
                monitor.log_prediction(id_, score)
            monitor.flush()
            return recorder_of(monitor).core.batch_size

        assert size_after([0], wide) > 50_000
        assert size_after(range(1, 100), narrow) > 50_000
        assert size_after(range(100, 2100), wide) < 6000
