"""Ranges and filters, on logs and on states, against pandas and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import streameval as se
from streameval.cli import main
from tests.monitor.pieces import Wall, recorder_of, watched_once
from tests.monitor.served import fetch


@pytest.fixture(scope="module")
def log():
    rng, size = np.random.default_rng(0), 600
    labels = rng.integers(0, 2, size)
    hours = np.sort(rng.integers(0, 24 * 80, size))
    return pd.DataFrame(
        {
            "id": [f"r{row}" for row in range(size)],
            "time": pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h"),
            "country": rng.choice(["DE", "FR", "IT"], size),
            "plan": rng.choice(["pro", "test", ""], size),
            "label": labels,
            "score": (0.3 * labels + 0.7 * rng.random(size)).round(6),
        }
    )


@pytest.fixture(scope="module")
def state(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("selection")
    log.to_csv(folder / "log.csv", index=False)
    options = {"by": ["country", "plan"], "window": "10d", "examples": 3, "every": "1d"}
    watched_once(folder / "log.csv", state=folder / "state", save=folder / "all.seval", **options)
    return folder / "state"


@pytest.fixture
def show(capsys):
    def show(path, *flags):
        status = main(["show", str(path), *flags, "--format", "json"])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return show


def assert_is_of(report, rows):
    assert report["n"] == len(rows)
    assert report["metrics"]["recall"] == pytest.approx(recall_score(rows.label, rows.score > 0.5))
    assert report["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(rows.label, rows.score))


CHOICES = [
    ({"from_": "2026-02", "to": "2026-03"}, "'2026-02-01' <= time < '2026-03-01'"),
    ({"where": ["country=DE", "plan!=test"]}, "country == 'DE' and plan != 'test'"),
    ({"where": ["country=DE", "country=FR", "plan="]}, "country != 'IT' and plan == ''"),
    ({"to": "2026-02-10", "where": ["country!=FR"]}, "time < '2026-02-10' and country != 'FR'"),
]


@pytest.mark.parametrize(("options", "query"), CHOICES)
@pytest.mark.slow
def test_every_route_chooses_the_same_rows(log, state, show, options, query):
    rows, path = log.query(query), state.parent / "log.csv"
    flags = [
        f"--{name.rstrip('_')}={value}"
        for name, values in options.items()
        for value in (values if name == "where" else [values])
    ]
    shown = show(state, *flags)
    replayed = se.replay_log(path, **options).report().to_dict()
    for report in (replayed, watched_once(path, **options), shown):
        assert_is_of(report, rows)
        assert (report["rows"]["read"], report["rows"]["filtered"]) == (600, 600 - len(rows))
    assert sum(part["n"] for part in shown["segments"]) == len(rows)
    assert sum(part["n"] for part in shown["periods"]) == len(rows)
    worst = rows[(rows.label == 0) & (rows.score > 0.5)].nlargest(3, "score")
    assert [example["id"] for example in shown["examples"]["fp"]] == worst.id.tolist()


@pytest.mark.parametrize(("options", "query"), CHOICES[:2])
@pytest.mark.parametrize("missing", [None, "0"])
def test_labels_of_filtered_rows_are_not_unmatched(log, tmp_path, options, query, missing):
    log.drop(columns="label").to_csv(path := tmp_path / "scores.csv", index=False)
    hours = pd.to_timedelta(np.resize([-30, 5, 40], len(log)), "h")
    labels = pd.DataFrame({"id": log.id, "time": log.time + hours, "label": log.label})
    labels.loc[len(log)] = "stranger", pd.Timestamp("2026-03-25"), 1
    labels.sort_values("time").to_csv(tmp_path / "labels.csv", index=False)
    join = {"labels_from": str(tmp_path / "labels.csv"), "id": "id", "wait": "2d"}
    join |= {"missing": missing, **options}
    rows = log.query(query)
    for report in (
        se.replay_log(path, **join).report().to_dict(),
        watched_once(path, batch_size=50, **join),
    ):
        waiting = rows.time >= labels.time[:-1].max() - pd.Timedelta("2D")
        assert_is_of(report, rows if missing is None else rows[~waiting])
        fates = {fate: report["labels"][fate] for fate in ("matched", "unmatched", "filtered")}
        assert fates == {"matched": len(rows), "unmatched": 1, "filtered": 600 - len(rows)}
        assert not report.get("cautions")


def test_a_filtered_row_holds_no_id_and_is_not_checked(tmp_path):
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    scores.write_text("id,model,score\nb,old,0.1\n")
    labels.write_text("id,label\na,1\nb,0\nc,1\n")
    join = {"labels_from": str(labels), "id": "id", "where": "model=new"}
    watched_once(scores, state=tmp_path / "state", **join)
    with scores.open("a") as file:
        file.write("a,old,oops\n,old,0.2\nc,old,0.3\na,new,0.9\nb,new,0.2\n")
    replayed = se.replay_log(scores, **join).report().to_dict()
    for report in (replayed, watched_once(scores, state=tmp_path / "state", **join)):
        assert (report["n"], report["metrics"]["accuracy"]) == (2, 1)
        assert [report["rows"][fate] for fate in ("filtered", "duplicate", "rejected")] == [4, 0, 0]
        assert [report["labels"][fate] for fate in ("matched", "filtered", "unmatched")] == [
            2,
            1,
            0,
        ]


def test_filtered_rows_add_no_segment_or_class():
    log = pd.DataFrame({"env": ["test", "live", "live"], "label": list("xab"), "pred": list("yaa")})
    options = {"task": "multiclass", "prediction": "pred", "by": "env", "max_segments": 1}
    report = se.replay_log(log, where="env=live", **options).report().to_dict()
    assert report["confusion"]["classes"] == ["a", "b"]
    assert [part["segment"] for part in report["segments"]] == [{"env": "live"}]


def test_a_filter_that_leaves_nothing_is_warned_of(log):
    with pytest.warns(UserWarning, match="all 600 rows were filtered out"):
        assert se.replay_log(log, where="country=ZZ").rows["filtered"] == 600
    with pytest.raises(se.InputError, match="no column 'land' for where="):
        se.replay_log(log, where="land=DE")
    with pytest.raises(se.InputError, match="where= reads like"):
        se.replay_log(log, where="score>=high")


@pytest.mark.parametrize("flag", ["where", "baseline"])
@pytest.mark.parametrize("value", ["Old", "old.", "\N{FULLWIDTH LATIN SMALL LETTER O}ld"])
def test_a_value_that_nearly_meets_a_condition_is_refused(flag, value):
    log = pd.DataFrame({"arm": ["old", value, "new"], "label": 1, "score": 0.9})
    with pytest.raises(se.InputError, match=f"'{value}' is almost the 'old' of {flag}="):
        se.replay_log(log, **{flag: "arm=old"})
    assert se.replay_log(log, where=["arm=old", f"arm={value}"]).rows["used"] == 2
    assert se.replay_log(log, where=["arm=old", f"arm!={value}"]).rows["used"] == 1


def test_a_state_says_which_whole_periods_it_covers(log, state, show):
    report = show(state, "--from", "2026-01-10T12:00", "--to", "2026-01-20T12:00")
    assert_is_of(report, log.query("'2026-01-11' <= time < '2026-01-20'"))
    assert report["range"] == {"from": "2026-01-11T00:00:00Z", "to": "2026-01-20T00:00:00Z"}
    cut = len(log.query("'2026-01-10' <= time < '2026-01-21'")) - report["n"]
    assert f"left out, with {cut} of the predictions" in " ".join(report["notes"])
    assert report["windows"] == {}


def test_a_filter_narrows_windows_and_saved_evaluators(log, state, show):
    whole = show(state)["windows"]["10d"]
    report = show(state, "--where", "country=DE")
    german = [part["n"] for part in whole["segments"] if part["segment"]["country"] == "DE"]
    assert report["windows"]["10d"]["n"] == sum(german) > 0
    saved = show(state.parent / "all.seval", "--where", "country=DE")
    assert_is_of(saved, log.query("country == 'DE'"))


def test_days_pool_into_months(log, state, show):
    months = show(state, "--every", "1mo")["periods"]
    for report, (_, rows) in zip(months, log.groupby(log.time.dt.month), strict=True):
        assert_is_of(report, rows)


def test_what_a_state_cannot_answer_is_refused(state, show):
    assert "knows just its --by columns" in show(state, "--where", "os=iOS")
    assert "none lies within" in show(state, "--from=2026-01-10T01:00", "--to=2026-01-10T09:00")
    assert "do not add up" in show(state, "--every", "1mo", "--tz", "Asia/Tokyo")
    assert "has no periods" in show(state.parent / "all.seval", "--from", "2026")


def test_the_overflow_and_forgotten_periods_are_not_guessed_at():
    day = 86_400
    with se.Monitor(
        se.BinaryEvaluator(), clock=Wall(9 * day), by="os", max_segments=2, history=3
    ) as mon:
        for number in range(8):
            mon.log_prediction(number, 0.9, segment={"os": "abcd"[number % 4]}, time=number * day)
        with recorder_of(mon).view() as view:
            assert view.narrowed(where=["os=a"]).report().traffic.n == 2
            assert view.narrowed(where=["os!=a"]).report().traffic.n == 6
            with pytest.raises(se.InputError, match="some of the overflow"):
                view.narrowed(where=["os=c"])
            with pytest.raises(se.InputError, match="none is kept before 1970-01-06"):
                view.narrowed(stop=2 * day * 10**6)
            assert "may lack earlier periods" in " ".join(view.narrowed(0).report().notes)
            assert view.report().traffic.n == 8


def test_the_api_takes_a_range_and_filters(log):
    with se.Monitor(se.BinaryEvaluator(), by="country", tz="Europe/Berlin") as monitor:
        for row in (old := log.assign(time=log.time - pd.DateOffset(years=2))).itertuples():
            monitor.log_prediction(row.id, row.score, segment=row._asdict(), time=row.time)
            monitor.log_label(row.id, row.label, time=row.time)
        with monitor.serve() as url:
            query = "from=2024-02&to=2024-03-01T00:00+01:00&where=country!=DE&where=country!%3DFR"
            answer = fetch(f"{url}api/report?{query}")
            refusal = fetch(f"{url}api/report?from=soon")
    assert_is_of(json.loads(answer[2]), old.query("time.dt.month == 2 and country == 'IT'"))
    assert refusal[0] == 400
    assert "from= reads like" in refusal[2]
