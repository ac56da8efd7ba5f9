"""Some of the predictions are compared with the same part of the reference."""

import json

import numpy as np
import pytest
from scipy.stats import ks_2samp

import streameval as se
from tests.monitor.traffic import reported
from tests.pipeline.test_reference import NOW, PAST, START, assert_estimates, replayed
from tests.replay.helpers import DAY
from tests.service.servers import service


def with_plans(rows):
    """Free plans have always had lower scores."""
    is_free = rows.id % 3 == 0
    score = np.where(is_free, (rows.score**3).round(3), rows.score)
    return rows.assign(plan=np.where(is_free, "free", "pro"), score=score)


THEN, TODAY = with_plans(PAST), with_plans(NOW)
PARTS = [("country=FR", "country == 'FR'"), ("plan!=free", "plan != 'free'")]


def assert_compared(report, rows, known):
    assert_estimates(report, rows, known)
    distance = ks_2samp(rows.score, known.score).statistic
    assert report["traffic"]["ks_distance"] == pytest.approx(distance)


def watched(folder, reference):
    TODAY.to_csv(folder / "today.csv", index=False)
    reference.to_csv(folder / "then.csv", index=False)
    flags = ["--once", "--by", "country", "--by", "plan", "--every", "1d"]
    flags += ["--reference", folder / "then.csv", "--state", folder / "state"]
    return folder / "state", reported("watch", folder / "today.csv", *flags)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return watched(tmp_path_factory.mktemp("narrowed"), THEN)[0]


@pytest.mark.parametrize(("where", "query"), PARTS)
def test_a_replay_filters_the_reference_by_where_but_not_by_time(where, query):
    rows = TODAY[TODAY.time >= START + DAY].query(query)
    evaluator = se.replay_log(THEN, by=["country", "plan"]).evaluator
    for reference in (THEN, evaluator):
        report = replayed(TODAY, reference, where=where, from_=START + DAY)
        assert_compared(report, rows, THEN.query(query))


@pytest.mark.parametrize(
    "reference",
    [THEN.drop(columns="country"), THEN.assign(country="IT"), se.replay_log(THEN).evaluator],
)
def test_a_reference_without_that_part_is_used_whole_with_a_caution(reference):
    with pytest.warns(UserWarning, match="all of it is used"):
        report = replayed(TODAY.drop(columns="label"), reference, where="country=FR")
    assert report["traffic"]["psi"] is None
    options = {"where": "country=FR", "trust": "reference_part"}
    report = replayed(TODAY.drop(columns="label"), reference, **options)
    assert_compared(report, TODAY.query("country == 'FR'"), THEN)


@pytest.mark.parametrize(("where", "query"), PARTS)
def test_a_narrowed_state_is_compared_with_the_same_segments(state, where, query):
    report = reported("show", state, "--where", where, "--from", START + DAY)
    rows, known = TODAY[TODAY.time >= START + DAY].query(query), THEN.query(query)
    assert_compared(report, rows, known)
    assert_compared(report["periods"][0], rows[rows.time < START + 2 * DAY], known)
    assert report["estimate_holds"]


def test_a_service_narrows_its_reference_too():
    with service(reference=THEN, by="country") as caller:
        assert not caller.send("predictions", TODAY.drop(columns="label").to_dict("records"))
        report = json.loads(caller.request("GET", "api/report?where=country%3DFR")[2])
    assert_compared(report, *(rows.query("country == 'FR'") for rows in (TODAY, THEN)))


def test_a_gate_pools_only_the_chosen_segments_of_the_reference(state):
    rule = "ks_distance < 1 where country=DE"
    (gate,) = reported("show", state, "--where", "plan=free", "--require", rule)["gates"]
    now, then = (rows.query("country == 'DE' and plan == 'free'").score for rows in (TODAY, THEN))
    assert gate["value"] == pytest.approx(ks_2samp(now, then).statistic)


def test_a_part_that_the_reference_hardly_knows_has_no_drift(state, tmp_path):
    bare = watched(tmp_path, THEN.drop(columns="country"))[0]
    for folder in (state, bare):
        report = reported("show", folder, "--where", "country=LU")
        assert (report["traffic"]["psi"], report["own_calibration"]) == (None, False)
        assert_estimates(report, TODAY.query("country == 'LU'"), THEN)
    assert any("no segments by 'country', so this part" in note for note in report["notes"])


def test_segments_that_are_no_text_are_chosen_in_the_reference_too(tmp_path):
    reference = se.Segmented(se.BinaryEvaluator(), by="french")
    reference.update_many(THEN.label, THEN.score, segment={"french": THEN.country == "FR"})
    rows = TODAY[:200]
    with se.Monitor(se.BinaryEvaluator(), by="french", reference=reference, state=tmp_path) as live:
        for row in rows.itertuples():
            live.log_prediction(row.id, row.score, segment={"french": row.country == "FR"})
    report = reported("show", tmp_path, "--where", "french!=True")
    assert_compared(report, *(each.query("country != 'FR'") for each in (rows, THEN)))
