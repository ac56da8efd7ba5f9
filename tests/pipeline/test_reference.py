"""A reference in a replay and in a monitor: every part, gates, alerts, series and restarts."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry
from scipy.special import expit, softmax
from scipy.stats import ks_2samp

import streameval as se
from streameval.monitor.pooling import pool_states
from streameval.pipeline.outputs import Outputs
from streameval.pipeline.selection import ShowOptions
from streameval.reports import spreadsheet
from tests.monitor.pieces import watched_once
from tests.replay.helpers import DAY, NEW_YEAR, assert_refused
from tests.service.servers import service
from tests.test_estimates import isotonic

START = NEW_YEAR - 400 * DAY


def payments(seed, size=3000, *, spread=2.2, signal=1.0):
    """The same score means more in FR than elsewhere, and few are from LU."""
    rng = np.random.default_rng(seed)
    country = rng.choice(["DE", "FR", "LU"], size, p=[0.5, 0.48, 0.02])
    odds = rng.normal(-1, spread, size)
    return pd.DataFrame(
        {
            "id": np.arange(size) + seed * 10**6,
            "time": START + np.arange(size) * 3 * DAY // size,
            "country": country,
            "label": 1 * (rng.random(size) < expit(signal * odds + 1.5 * (country == "FR"))),
            "score": expit(2 * odds).round(3),
        }
    )


PAST, NOW = payments(0), payments(1, spread=1.5)
BLIND = NOW.drop(columns="label")


def replayed(log, reference=PAST, **options):
    return se.replay_log(log, reference=reference, **options).report().to_dict()


def assert_estimates(part, rows, known):
    chances, flagged = isotonic(known.label, known.score)(rows.score), rows.score > 0.5
    found = chances[flagged].sum()
    assert part["estimated"]["precision"] == pytest.approx(found / flagged.sum())
    assert part["estimated"]["recall"] == pytest.approx(found / chances.sum())
    assert part["estimated_n"] == len(rows)


def fed(monitor, rows, *, labels=False):
    for row in rows.itertuples():
        monitor.log_prediction(row.id, row.score, segment={"country": row.country}, time=row.time)
        if labels:
            monitor.log_label(row.id, row.label)
    return monitor.report().to_dict()


def test_each_part_is_estimated_and_a_segment_by_its_own_labels_if_it_has_enough():
    report = replayed(BLIND, by="country", every="1d")
    assert (report["n"], report["estimate_holds"], report["notes"]) == (0, None, [])
    days = [NOW[NOW.time // DAY == START // DAY + day] for day in range(3)]
    for whole, rows in zip([report, *report["periods"]], [NOW, *days], strict=True):
        assert_estimates(whole, rows, PAST)
        assert ("score_bins" in whole["traffic"]) == (whole is report)
        for part in whole["segments"]:
            name = part["segment"]["country"]
            own, known = rows[rows.country == name], PAST[PAST.country == name]
            assert part["own_calibration"] == (name != "LU")
            assert_estimates(part, own, PAST if name == "LU" else known)
            distance = ks_2samp(own.score, known.score, method="asymp")[0]
            assert part["traffic"]["ks_distance"] == (
                None if name == "LU" else pytest.approx(distance)
            )
    assert_estimates(replayed(BLIND, window=500), NOW[-500:], PAST)


def test_a_log_an_evaluator_and_its_file_are_one_reference(tmp_path):
    PAST.drop(columns=["id", "time"]).to_csv(tmp_path / "past.csv", index=False)
    evaluator = se.replay_log(PAST, by="country", save=tmp_path / "past.seval").evaluator
    options = {"by": "country", "every": "1d", "time": "time", "label": "label"}
    expected = replayed(BLIND, **options)
    for reference in (tmp_path / "past.csv", tmp_path / "past.seval", evaluator):
        assert replayed(BLIND, reference, **options) == expected
    labels = NOW[["id", "label"]][::2]
    joined = replayed(BLIND, tmp_path / "past.csv", labels_from=labels, id="id")
    assert (joined["n"], joined["estimated"]) == (1500, expected["estimated"])
    assert_refused(
        "it is also an input",
        BLIND,
        reference=tmp_path / "past.seval",
        save=tmp_path / "past.seval",
    )


@pytest.mark.filterwarnings("ignore:labels are selective")
def test_the_references_unlabelled_scores_count_in_drift():
    partly = PAST.assign(label=PAST.label.where((PAST.score > 0.5) | (PAST.id % 5 == 0)))
    assert replayed(partly, partly)["traffic"]["psi"] == 0


def test_a_reference_may_lack_the_segments_and_the_weights_and_says_so():
    bare = PAST[["label", "score"]]
    with pytest.warns(UserWarning, match="no column of weights"):
        report = replayed(BLIND.assign(w=2, os="x"), PAST, by=["country", "os"], weight="w")
    assert_estimates(report["segments"][1], NOW[NOW.country == "FR"], bare)
    assert "no column of weights" in report["notes"][0]
    assert "no segments by 'country', 'os'" in report["notes"][1]


def test_named_labels_are_optional_and_late_ones_in_json_are_read(tmp_path):
    past = PAST.assign(label=np.where(PAST.label, "fraud", "ok"))
    assert_estimates(replayed(BLIND, past, positive="fraud"), NOW, PAST)
    lines = [json.dumps({"score": 0.25, "pad": "x" * 200})] * 15_000
    (path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    assert replayed(path)["n"] == 0
    path.write_text("\n".join([*lines, '{"score": 0.25, "label": 1}']))
    assert replayed(path)["n"] == 1


def test_labels_contradict_the_estimate_where_the_world_has_changed():
    drifted = payments(2, signal=0.1)
    with pytest.warns(UserWarning, match="labels contradict the estimate"):
        result = se.replay_log(pd.concat([NOW, drifted]), reference=PAST, every=3000)
    report = result.report().to_dict()
    assert [period["estimate_holds"] for period in report["periods"]] == [True, False]
    assert report["estimate_holds"] is False
    assert ["the world has changed" in note for note in report["notes"]] == [True]
    assert "LABELS DISAGREE" in str(result)


def test_no_output_shows_an_estimate_as_a_measurement():
    result = se.replay_log(BLIND, reference=PAST, by="country")
    report, text = result.report().to_dict(), str(result)
    assert set(report["metrics"].values()) == {None}
    recall = f"{report['estimated']['recall']:.4f}"
    assert [line.split()[0] for line in text.splitlines() if recall in line] == ["~recall"]
    assert "country, estimated" in text
    row = next(csv.DictReader(io.StringIO(spreadsheet.render(result.report()))))
    assert (row["recall"], float(row["estimated_recall"])) == ("", report["estimated"]["recall"])
    assert float(row["estimated_recall.low"]) == report["estimated_intervals"]["recall"][0]


def test_gates_on_drift_and_estimates():
    rules = ["psi < 0.01", "estimated_fbeta(2) > 0.3", "estimated_precision > 0.8 by country"]
    result = se.replay_log(
        BLIND.assign(os="x"), reference=PAST.assign(os="x"), by=["country", "os"], require=rules
    )
    gates = result.report().to_dict()["gates"]
    assert [gate["passed"] for gate in gates[:4]] == [False, True, False, True]
    assert_refused("needs --reference", NOW, require="estimated_f1 > 0.5")
    assert_refused("has no estimate", NOW, reference=PAST, require="estimated_brier < 0.5")


def test_a_bad_reference_is_refused_by_name(tmp_path):
    other = se.BinaryEvaluator(positive="spam")
    other.update_many(["spam", "ham"], [0.9, 0.1])
    assert_refused("--reference: all .* of one class", NOW, reference=PAST[PAST.label == 1])
    assert_refused("--reference: .*label column", NOW, reference=BLIND)
    assert_refused("--reference .*gone.csv", NOW, reference=tmp_path / "gone.csv")
    assert_refused("not standard input", NOW, reference="-")
    assert_refused("class is 'spam', not '1'", NOW, reference=other, positive="1")
    assert_refused("of a binary task", NOW, reference=other, task="multiclass")
    assert_refused(
        "not multilabel", NOW, reference=PAST, task="multilabel", label="label", score="score"
    )


def animals(seed, spread):
    rng = np.random.default_rng(seed)
    odds, names = rng.normal(0, spread, (2000, 3)), ["ant", "bee", "cat"]
    log = pd.DataFrame(softmax(2 * odds, axis=1), columns=names)
    return log.assign(label=np.array(names)[(odds + rng.gumbel(size=odds.shape)).argmax(1)]), names


def test_classes_have_estimates_gates_and_alerts():
    (past, names), (now, _) = animals(0, 3), animals(1, 1)
    options = {"task": "multiclass", "score": names}
    report = replayed(
        now, past, **options, require=["estimated_recall > 0.9 for cat", "psi > 0 for ant"]
    )
    low, high = report["estimated_intervals"]["accuracy"]
    assert low < report["metrics"]["accuracy"] < high < 0.75
    ant, _, cat = report["classes"].values()
    assert [g["value"] for g in report["gates"]] == [
        cat["estimated"]["recall"],
        ant["traffic"]["psi"],
    ]
    rules = [
        "estimated_accuracy < 0.75",
        "estimated_recall < 0.75 for cat",
        "estimated_f1_micro < 0.5",
    ]
    reference = se.replay_log(past, **options).evaluator
    with se.Monitor(se.MulticlassEvaluator(), reference=reference, alerts=rules) as monitor:
        for id, scores in enumerate(now[names].to_dict("records")):
            monitor.log_prediction(id, scores)
        live = monitor.report().to_dict()
    assert [alert["state"] for alert in live["alerts"]] == ["firing", "firing", "ok"]
    assert live["estimated"] == pytest.approx(
        {key: report["estimated"][key] for key in live["estimated"]}
    )


def test_alerts_on_estimates_fire_without_a_label_by_each_segments_calibration():
    rule = "estimated_precision < 0.85 by country"
    with se.Monitor(se.BinaryEvaluator(), by="country", reference=PAST, alerts=rule) as monitor:
        report = fed(monitor, payments(3, 8000, spread=1.5))
    assert [alert["state"] for alert in report["alerts"][:2]] == ["firing", "ok"]
    for alerts, reference, message in [
        ("estimated_recall < 0.8", None, "needs reference="),
        ("estimated_roc_auc < 0.8", PAST, "choose from estimated_accuracy"),
        ("estimated_recall > 0.8", PAST, "names the bad case"),
    ]:
        with pytest.raises(se.InputError, match=message):
            se.Monitor(se.BinaryEvaluator(), reference=reference, alerts=alerts)


def test_an_alert_on_an_estimate_gives_that_estimate_since_its_onset():
    rules = ["estimated_f1 < 0.99", "flag_rate > 0.001"]
    with se.Monitor(se.BinaryEvaluator(), by="country", reference=PAST, alerts=rules) as monitor:
        f1, rate = fed(monitor, rows := NOW[NOW.country == "DE"])["alerts"]
    known = PAST[PAST.country == "DE"]
    rows = rows[rows.time >= pd.Timestamp(f1["onset"]).timestamp()]
    chances, flagged = isotonic(known.label, known.score)(rows.score), rows.score > 0.5
    expected = 2 * chances[flagged].sum() / (chances.sum() + flagged.sum())
    assert f1["value"] == pytest.approx(expected)
    rows = NOW[(NOW.country == "DE") & (NOW.time >= pd.Timestamp(rate["onset"]).timestamp())]
    assert (rate["value"], rate["n"]) == (pytest.approx((rows.score > 0.5).mean()), len(rows))


def test_an_alert_on_estimated_accuracy_sees_overconfident_classes_get_harder(tmp_path):
    rng = np.random.default_rng(0)
    for name, spread in (("past", 1.5), ("now", 0.5)):
        logits = rng.normal(0, spread, (5000, 3))
        chances = softmax(logits, 1)
        labels = np.array([*"abc"])[(rng.random((5000, 1)) > chances.cumsum(1)).sum(1)]
        log = pd.DataFrame(softmax(3 * logits, 1), columns=[*"abc"]).assign(label=labels)
        log.to_csv(tmp_path / f"{name}.csv", index=False)
    options = {"task": "multiclass", "score": [*"abc"], "reference": tmp_path / "past.csv"}
    report = watched_once(tmp_path / "now.csv", alert="estimated_accuracy < 0.9", **options)
    assert report["alerts"][0]["value"] == pytest.approx(chances.max(1).mean(), abs=0.025)


def test_a_monitor_agrees_with_a_replay_and_has_series():
    evaluator = se.BinaryEvaluator(trust="duplicates")
    with se.Monitor(evaluator, by="country", reference=PAST) as monitor:
        fed(monitor, NOW)
        for row in NOW.itertuples():
            monitor.log_label(row.id, 1 - row.label if row.id % 9 == 0 else row.label)
        report = fed(monitor, NOW[::-1], labels=True)  # duplicates and corrections
        (registry := CollectorRegistry()).register(monitor.collector())
        series = {
            (s.name.removeprefix("streameval_"), *s.labels.values()): s.value
            for family in registry.collect()
            for s in family.samples
        }
    expected = replayed(NOW, by="country")
    assert report["estimated"] == pytest.approx(expected["estimated"])
    france = expected["segments"][1]
    wanted = {
        ("estimate", "all", "recall"): expected["estimated"]["recall"],
        ("estimate_interval", "all", "f1", "low"): expected["estimated_intervals"]["f1"][0],
        ("estimate_holds", "all"): 1,
        ("estimated_predictions", "all"): 3000,
        ("drift", "all", "psi"): expected["traffic"]["psi"],
        ("segment_estimate", "all", "FR", "f1"): france["estimated"]["f1"],
        ("segment_drift", "all", "FR", "ks_distance"): france["traffic"]["ks_distance"],
        ("segment_estimate_holds", "all", "FR"): 1,
    }
    assert {key: series[key] for key in wanted} == pytest.approx(wanted)


def test_the_state_keeps_the_reference_so_that_its_file_may_go(tmp_path):
    log, past, state = tmp_path / "log.csv", tmp_path / "past.csv", tmp_path / "state"
    PAST.to_csv(past, index=False)
    BLIND[:1000].to_csv(log, index=False)
    assert_estimates(watched_once(log, reference=past, state=state), NOW[:1000], PAST)
    past.unlink()
    BLIND[1000:].to_csv(log, index=False, header=False, mode="a")
    for reference in (past, None):
        report = watched_once(log, reference=reference, state=state)
        assert_estimates(report, NOW, PAST)
        assert "changes" not in report
    assert_estimates(
        pool_states([str(state)], ShowOptions(), Outputs()).report().to_dict(), NOW, PAST
    )
    with pytest.raises(se.InputError, match=r"other\.csv"):
        watched_once(log, reference=tmp_path / "other.csv", state=state)


def test_a_reference_added_later_covers_only_what_follows_and_another_covers_that_too(tmp_path):
    def run(rows, reference):
        with se.Monitor(
            se.BinaryEvaluator(), by="country", state=tmp_path, reference=reference
        ) as monitor:
            return fed(monitor, rows), str(monitor.report())

    assert "estimated" not in run(NOW[:1500], None)[0]
    report, text = run(NOW[1500:], PAST)
    assert_estimates(report, NOW[1500:], PAST)
    assert "cover only 1,500 of the 3,000 predictions" in report["notes"][0]
    assert [period["estimated_n"] for period in report["periods"]] == [0, 500, 1000]
    assert report["periods"][0]["estimated"]["f1"] is report["periods"][0]["traffic"]["psi"] is None
    assert "There is no estimate" in report["periods"][0]["notes"][0]
    assert "covers" in text
    report, _ = run(NOW[:0], other := payments(5))
    assert_estimates(report, NOW[1500:], other)
    assert [change["setting"] for change in report["changes"]] == ["reference"] * 2


def test_a_service_estimates_what_is_posted(tmp_path):
    PAST.to_csv(tmp_path / "past.csv", index=False)
    with service(reference=tmp_path / "past.csv", by="country") as caller:
        assert not caller.send("predictions", BLIND.to_dict("records"))
        report = caller.report()
        assert caller.status("") == 200
    assert_estimates(report, NOW, PAST)
    assert report["segments"][0]["own_calibration"]
