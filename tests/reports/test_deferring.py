"""A report that defers its parts reads as one that does not."""

import copy
import json
import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from streameval import replay_log
from streameval.pipeline import report as reporting
from streameval.replay import driver
from streameval.reports import spreadsheet
from streameval.reports.json_text import json_pieces

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def bursty_log(rows=4400):
    """Its errors come in runs, so that its parts have design effects."""
    rng = np.random.default_rng(0)
    labels, is_bad = rng.random(rows) < 0.4, (rng.random(rows // 40) < 0.3).repeat(40)
    noise = rng.random(rows) * 0.45
    return pa.table(
        {
            "time": 1_767_225_600 + np.arange(rows) * 2 * 86_400 // rows,
            "shop": rng.choice(["a", "b", "c"], rows, p=[0.6, 0.3, 0.1]),
            "label": labels,
            "score": np.where(labels != is_bad, 1 - noise, noise),
            "other": rng.random(rows),
            "kind": rng.choice(list("uvwxy"), rows),
            "guess": rng.choice(list("uvwxy"), rows),
        }
    )


LOG = bursty_log()
OPTIONS = [
    {},
    {"max_segments": 2},
    {"challenger": "other"},
    {"challenger": "other", "threshold": 0.99, "weight": "score"},
    {"baseline": LOG},
    {"reference": LOG},
    {"task": "multiclass", "label": "kind", "prediction": "guess"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: next(iter(options), "plain"))
def test_every_reader_sees_what_an_eager_report_has(options, monkeypatch):
    def result():
        return replay_log(LOG, by="shop", every="1d", **options)

    with monkeypatch.context() as eager:
        eager.setattr(driver, "replace", lambda it, is_frozen, **fields: replace(it, **fields))
        expected = result().report()
    monkeypatch.setattr(reporting, "_MOST_CLASSES", 5)
    report, text = result().report(), json.dumps(expected.to_dict())
    assert "".join(json_pieces(report, json.JSONEncoder())) == text
    assert json.dumps(report.to_dict()) == text
    assert "segments" not in vars(report.periods[0]), "writing it should keep no part in memory"
    assert str(report) == str(expected)
    assert json.dumps(copy.copy(report).to_dict()) == text
    assert json.dumps(pickle.loads(pickle.dumps(report)).to_dict()) == text
    assert spreadsheet.render(report) == spreadsheet.render(expected)


def test_a_result_pickles_with_its_evaluator():
    result = pickle.loads(pickle.dumps(replay_log(LOG, by="shop", challenger="other")))
    assert result.evaluator.overall.roc_auc() == result.report().metrics["roc_auc"]
    assert result.plot.roc() == replay_log(LOG, by="shop", challenger="other").plot.roc()


def test_a_report_stays_as_it_was_when_its_evaluator_goes_on():
    first, second = (replay_log(LOG, by="shop", every="1d", baseline=LOG) for _ in range(2))
    second.evaluator.update_many([True] * 2000, [0.0] * 2000, segment={"shop": ["a"] * 2000})
    assert second.report().segments[0].dependence.design_effect > 1
    assert second.report().to_dict() == first.report().to_dict()


def test_a_deferred_field_can_be_assigned_and_changed():
    report = replay_log(LOG, by="shop", every="1d").report()
    first, second = report.periods
    first.intervals = {}
    assert first.dependence is not None
    assert first.intervals == {}
    second.segments.pop()
    assert len(second.segments) == len(second.to_dict()["segments"]) == 2


def test_editing_a_report_s_metrics_changes_none_of_its_intervals():
    edited, intact = (replay_log(LOG, every="1d").report() for _ in range(2))
    for part, twin in zip([edited, *edited.periods], [intact, *intact.periods], strict=True):
        part.metrics["recall"] *= 100
        del part.metrics["accuracy"]
        assert (part.intervals, part.dependence) == (twin.intervals, twin.dependence)
