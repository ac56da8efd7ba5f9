from collections import Counter

import numpy as np
import pandas as pd
import pytest

import streameval as se
from tests.replay.helpers import DAY, HOUR, NEW_YEAR, assert_refused, assert_scores, table

pytestmark = pytest.mark.usefixtures("small_batches")


def joined(predictions, labels, **flags):
    return se.replay_log(predictions, labels_from=labels, id="id", **flags).report().to_dict()


def random_logs(seed):
    """Few ids and whole hours, so that repeats, corrections and ties at the limit abound."""
    rng = np.random.default_rng(seed)
    ids = rng.choice([30, 150, 600])

    def events(size, hours):
        times = NEW_YEAR + HOUR * np.sort(rng.integers(0, hours, size))
        return pd.DataFrame({"id": [f"tx{n}" for n in rng.integers(0, ids, size)], "time": times})

    predictions = events(250, 96).assign(score=rng.random(250), shop=rng.choice([*"ab"], 250))
    return predictions, events(400, rng.choice([60, 110])).assign(label=rng.integers(0, 2, 400))


def one_event_at_a_time(predictions, labels, wait, missing):
    """What a live process would do: hold each id for `wait` seconds, and then forget it."""
    events = sorted([*predictions.to_dict("records"), *labels.to_dict("records")], key=_time)
    held, early, outcomes, tally = {}, [], [], Counter()

    def attach(outcome, label):
        if outcome["label"] is None:
            tally["matched"] += 1
        else:
            tally["repeated" if outcome["label"] == label else "corrected"] += 1
        outcome["label"] = label

    for event in events:
        now, key = event["time"], event["id"]
        holder = held.get(key) if key in held and now <= held[key]["time"] + wait else None
        if "label" in event:
            attach(holder, event["label"]) if holder else early.append(event)
        elif holder:
            tally["duplicate"] += 1
        else:
            outcomes.append(event | {"label": None})
            held[key] = outcomes[-1]
            for label in [e for e in early if e["id"] == key and now <= e["time"] + wait]:
                attach(held[key], label["label"])
                early.remove(label)
    outcomes = pd.DataFrame(outcomes).astype({"label": float})
    outcomes["over"] = (now > outcomes.time + wait) | (wait == np.inf and missing is not None)
    if missing is not None:
        outcomes.loc[outcomes.over & outcomes.label.isna(), "label"] = missing
    return outcomes, tally + Counter(unmatched=len(early))


def _time(event):
    return event["time"]


@pytest.mark.parametrize("missing", [None, 0])
@pytest.mark.parametrize("hours", [None, 3, 24])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.filterwarnings("ignore:.*were left out")
def test_the_join_agrees_with_one_event_at_a_time(seed, hours, missing):
    predictions, labels = random_logs(seed)
    wait = hours * HOUR if hours else np.inf
    outcomes, tally = one_event_at_a_time(predictions, labels, wait, missing)
    flags = {"wait": hours and f"{hours}h", "missing": missing, "by": "shop", "every": 100}
    report = joined(predictions, labels, **flags, trust=["duplicates", "assumed", "silent"])
    fates = {fate: tally[fate] for fate in ("matched", "repeated", "corrected", "unmatched")}
    assert report["labels"] == {"read": 400, **fates, "rejected": 0}
    outcomes["counts"] = outcomes.over | (missing is None)
    used, pending = outcomes[outcomes.counts].label.count(), (~outcomes.counts).sum()
    counts = {"used": used, "unlabelled": len(outcomes) - used - pending}
    counts |= {"duplicate": tally["duplicate"]} | ({"pending": pending} if pending else {})
    assert report["rows"] == {"read": 250, **counts, "rejected": 0}
    parts = [(report, outcomes)]
    parts += [(s, outcomes[outcomes.shop == s["segment"]["shop"]]) for s in report["segments"]]
    parts += [(p, outcomes[p["first_row"] - 1 : p["last_row"]]) for p in report["periods"]]
    for found, rows in parts:
        assert_scores(found, rows[rows.counts])
        assert found["coverage"] == pytest.approx(rows.label.notna().mean())
        assert found["final"] == (rows.over if hours else rows.label.notna()).all()


def test_the_latest_dated_label_stands_wherever_it_is_in_the_log():
    labels = table("id ts label", ("a", NEW_YEAR + 9, 1), ("a", NEW_YEAR, 0))
    assert joined(table("id score", ("a", 0.9)), labels)["confusion"]["tp"] == 1
    assert joined(table("id score", ("a", 0.9)), labels[["id", "label"]])["confusion"]["fp"] == 1


def test_an_undated_label_follows_all_that_its_log_has_shown_of_any_id():
    rng = np.random.default_rng(0)
    times = np.where(
        rng.random(900) < 0.3, np.nan, NEW_YEAR + rng.integers(0, 900, 900) + range(900)
    )
    times[420:560] = np.nan  # whole runs without a date
    labels = pd.DataFrame({"id": rng.integers(0, 300, 900), "time": times})
    labels["label"] = np.where(rng.random(900) < 0.2, np.nan, rng.integers(0, 2, 900))
    predictions = pd.DataFrame({"id": range(300), "score": rng.random(300)})
    given = labels.dropna(subset="label")
    given = given.assign(time=given.time.fillna(given.time.cummax().ffill()).fillna(0))
    last = given.sort_values("time", kind="stable").groupby("id").label.last()
    assert_scores(joined(predictions, labels), predictions.join(last, on="id"))


def test_an_outcome_has_its_predictions_time_and_an_undated_label_is_on_time():
    predictions = table("id time score", *((n, NEW_YEAR + n * DAY, 0.9) for n in range(4)))
    labels = table(
        "id seen label",
        (0, NEW_YEAR + 2 * DAY, 1),
        (1, NEW_YEAR + 3 * DAY + 1, 1),
        (2, None, 1),
        (3, NEW_YEAR + 3 * DAY, None),
    )
    report = joined(predictions, labels, wait="2d", label_time="seen", every="1d")
    found = [(period["coverage"], period["final"]) for period in report["periods"]]
    assert found == [(1, True), (0, True), (1, False), (0, False)]
    assert (report["labels"]["unmatched"], report["labels"]["blank"]) == (1, 1)
    assert "further than wait=" in report["notes"][-1]


def test_the_number_of_the_time_column_is_not_applied_to_the_labels():
    predictions = table("id at score", ("a", NEW_YEAR, 0.9))
    labels = table("id label ts", ("a", 1, NEW_YEAR))
    assert joined(predictions, labels, time="2", wait="1d")["n"] == 1


def test_a_period_that_is_still_running_is_not_final():
    predictions = table("id time score", ("a", NEW_YEAR, 0.9))
    labels = table("id time label", ("a", NEW_YEAR, 1), ("z", NEW_YEAR + 5 * HOUR, 1))
    assert not joined(predictions, labels, wait="1h", every="1d")["periods"][0]["final"]
    assert joined(predictions, labels, wait="1h", every="2h")["periods"][0]["final"]


def test_a_window_has_its_own_coverage():
    times = (NEW_YEAR, NEW_YEAR + DAY, NEW_YEAR + DAY)
    predictions = pd.DataFrame({"id": [1, 2, 3], "time": times, "score": 0.9})
    report = joined(predictions, table("id label", (1, 1), (2, 1)), window="1h")
    assert (report["n"], report["coverage"]) == (1, 0.5)


def test_a_segment_without_labels_is_listed_and_takes_its_place_under_the_cap():
    predictions = table("id shop score", (1, "a", 0.9), (2, "b", 0.9), (3, "c", 0.9), (4, "d", 0.9))
    report = joined(predictions, table("id label", (2, 1), (3, 1)), by="shop", max_segments=2)
    found = [(each["segment"]["shop"], each["n"], each["coverage"]) for each in report["segments"]]
    assert found == [("a", 0, 0), ("b", 1, 1), (None, 1, 0.5)]


def test_ids_are_text_and_never_floats(tmp_path):
    (tmp_path / "p.csv").write_text("id,score\n9007199254740993,0.9\n007,0.9\né,0.9\n", "utf-8")
    labels = table("id label", (9007199254740992, 0), (9007199254740993, 1), (7, 0))
    report = joined(tmp_path / "p.csv", labels)
    assert (report["n"], report["confusion"]["tp"], report["labels"]["unmatched"]) == (1, 1, 2)


def test_logs_that_never_meet_and_a_wait_without_dates_are_warned_of():
    predictions = table("id time score", ("007", NEW_YEAR, 0.9))
    with pytest.warns(UserWarning, match="no label met a prediction.* '007' and '7'"):
        joined(predictions, table("id label", (7, 1)))
    with pytest.warns(UserWarning, match="labels have no times"):
        joined(predictions, table("id label", ("007", 1)), wait="1d")


def test_either_log_may_be_empty():
    predictions, labels = random_logs(0)
    assert joined(predictions[:0], labels, wait="1d")["labels"]["unmatched"] == len(labels)
    assert joined(predictions, labels[:0], wait="1d")["coverage"] == 0


def test_a_log_of_chargebacks_alone():
    predictions = table("id score", (1, 0.9), (2, 0.8), (3, 0.1))
    labels = table("id label", (1, "fraud"))
    report = joined(predictions, labels, positive="fraud", missing="legit")
    assert report["confusion"] == {"tp": 1, "fp": 1, "fn": 0, "tn": 1}
    assert report["notes"][-1] == "No label came for 2 of the predictions; 'legit' was assumed."


def test_multiclass_labels_take_the_spelling_of_the_predictions():
    predictions = table("id guess", (1, "Cat"), (2, "Dog"), (3, "Dog"))
    labels = table("id label", (2, "cat"), (1, "cat"), (2, "dog"))
    report = joined(predictions, labels, task="multiclass", prediction="guess", missing="dog")
    assert report["confusion"] == {"classes": ["Cat", "Dog"], "matrix": [[1, 0], [0, 2]]}
    assert report["labels"]["corrected"] == 1


def test_a_missing_class_is_spelled_as_the_log_spells_it():
    predictions, labels = table("id guess", (1, "cat"), (2, "dog")), table("id label", (2, "dog"))
    report = joined(predictions, labels, task="multiclass", prediction="guess", missing="CAT")
    assert report["confusion"] == {"classes": ["cat", "dog"], "matrix": [[1, 0], [0, 1]]}


def test_a_blank_label_still_shows_that_time_has_passed():
    predictions = table("id time score", (1, NEW_YEAR, 0.9))
    labels = table("id time label", (1, NEW_YEAR + 2 * HOUR, None))
    report = joined(predictions, labels, wait="1h", missing=0)
    assert (report["n"], report["final"]) == (1, True)


@pytest.mark.filterwarnings("error")
def test_late_labels_cast_no_doubt_on_ids_that_agree():
    predictions = table("id time score", (1, NEW_YEAR, 0.9))
    labels = table("id time label", (1, NEW_YEAR + 2 * HOUR, 1))
    assert joined(predictions, labels, wait="1h")["labels"]["unmatched"] == 1


def test_a_multilabel_correction_may_change_one_label():
    predictions = table("id p q", (1, 0.9, 0.9), (2, 0.1, 0.1))
    labels = table("id a b", (1, 1, 0), (1, 1, 0), (1, 1, 1))
    flags = {"label": ["a", "b"], "score": ["p", "q"], "missing": 0}
    report = joined(predictions, labels, task="multilabel", **flags)
    assert (report["n"], report["metrics"]["accuracy"]) == (2, 1)
    assert (report["labels"]["repeated"], report["labels"]["corrected"]) == (1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"missing": "legit"}, "--missing 'legit' is not true/false"),
        ({"missing": ""}, "is no label"),
        ({"wait": "30"}, "--wait must be a duration"),
        ({"wait": "1d"}, "name the time column"),
        ({"label_time": "seen"}, "no column 'seen' for --label-time"),
        ({"task": "multiclass", "score": ["score", "b"]}, "'1' is not one of the classes"),
    ],
)
def test_refusals(flags, message):
    predictions, labels = table("id score b", (1, 0.9, 0.1)), table("id label", (1, 1))
    assert_refused(message, predictions, labels_from=labels, id="id", **flags)


def test_a_time_format_leaves_the_other_log_its_iso_times():
    predictions = table("id time score", ("a", "01/02/2026", 0.9), ("b", "01/02/2026", 0.9))
    labels = table("id time label", ("a", "2026-02-02", 1), ("b", "2026-03-01 10:00", 1))
    report = joined(predictions, labels, time_format="%d/%m/%Y", wait="3d")
    assert (report["labels"]["matched"], report["labels"]["unmatched"]) == (1, 1)


def test_any_column_may_be_given_as_an_integer(tmp_path):
    (tmp_path / "a.csv").write_text("1,0.9,2,86400\n0,0.1,3,86400\n")
    result = se.replay_log(tmp_path / "a.csv", label=1, score=2, weight=3, time=4, time_format="s")
    assert result.evaluator.prevalence() == 0.4
