"""Files that are written again, replaced or rotated: the figures are a replay's, or it stops."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.monitor.sources import pairing
from streameval.monitor.store.archive import read_state
from streameval.monitor.store.legacy.positions import upgraded_position
from streameval.monitor.watch import feed
from tests.monitor.following import following
from tests.monitor.pieces import watched_once
from tests.monitor.waiting import eventually
from tests.service.servers import service


@pytest.fixture(autouse=True)
def without_waiting_for_writers(monkeypatch):
    monkeypatch.setattr(pairing, "SETTLING", 0)
    monkeypatch.setattr(feed, "_RETRY_INTERVAL", 0)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs" / "log.csv"


@pytest.fixture(params=["file", "folder"])
def source(request, log):
    return log if request.param == "file" else log.parent


@pytest.fixture
def once(tmp_path):
    return lambda source, **options: watched_once(source, state=tmp_path / "state", **options)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def frame(rows, seed=0, digits=6):
    scores = np.random.default_rng(seed).random((rows, 2)).round(digits)
    return pd.DataFrame({"label": (scores[:, 1] < scores[:, 0]) * 1, "score": scores[:, 0]})


def aged(*paths):
    for path in paths:
        os.utime(path, ns=(path.stat().st_mtime_ns - 10**10,) * 2)


def save(rows, path):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".parquet":
        rows.to_parquet(path, index=False)
    else:
        rows.to_csv(path, index=False)
    aged(path)


def confusion(rows):
    truth, flagged = rows["label"], rows["score"] > 0.5
    cells = {"tp": (1, True), "fp": (0, True), "fn": (1, False), "tn": (0, False)}
    return {name: ((truth == t) & (flagged == f)).sum() for name, (t, f) in cells.items()}


def flipped(rows, at):
    return rows.assign(label=rows["label"].where(rows.index != at, 1 - rows["label"]))


def recounts(report):
    return [each["to"] for each in report.get("changes", []) if each["setting"] == "recount"]


def test_a_growing_frame_goes_on_from_where_it_was_in_any_spelling(source, log, once):
    rows = frame(900)
    for version in (rows[:300], rows[:600], rows.astype(float).assign(more="x")):
        save(version, log)
        report = once(source)
        assert (report["confusion"], recounts(report)) == (confusion(version), [])


@pytest.mark.parametrize("at", [slow(0), 500, slow(999)])
def test_one_changed_label_anywhere_is_counted_afresh(source, log, once, at):
    save(rows := frame(1000, digits=2), log)
    once(source)
    save(rows := flipped(rows, at), log)
    assert once(source)["confusion"] == confusion(rows)
    assert recounts(once(source)) == [
        f"{log} was rewritten, and rows that had counted have changed"
    ]


def test_an_export_may_come_in_another_order_with_a_new_score(source, log, once):
    save(frame(500), log)
    once(source)
    rows = frame(600)
    rows.loc[7, "score"] = 0.123
    save(rows.sample(frac=1, random_state=0), log)
    assert once(source)["confusion"] == confusion(rows)


def test_a_sliding_export_does_not_wipe_the_history_unless_told(source, log, once, tmp_path):
    save((rows := frame(1050))[:1000], log)
    once(source)
    save(rows[50:], log)
    with pytest.raises(se.InputError, match=r"cannot be counted afresh.*allow_gaps.*discard"):
        once(source)
    assert read_state(tmp_path / "state").board.counts["accepted"] == 1000
    assert once(source, discard=True)["confusion"] == confusion(rows[50:])


def test_allowed_gaps_keep_the_rows_as_they_were_counted(source, log, once):
    save(first := frame(50, seed=1), log)
    once(source)
    log.rename(copy := log.with_name("log.csv.1"))
    save((rows := frame(300))[:200], log)
    once(source)
    copy.unlink()
    save(flipped(rows, 5), log)
    with pytest.raises(se.InputError, match=r"log\.csv\.1"):
        once(source)
    for report in (once(source, allow_gaps=True), once(source)):
        assert report["confusion"] == confusion(pd.concat([first, rows]))
        assert report["gaps"]["count"] == 1


def test_a_running_watch_waits_out_a_slow_writer_and_finds_an_edit_in_place(log):
    save((rows := frame(2000))[:1000], log)
    text = rows.to_csv(index=False)
    with following(log) as watch:
        assert watch.has_read(1000)
        with log.open("w") as file:
            print(text[:5000], end="", file=file, flush=True)
            eventually(lambda: watch.report()["sources"]["predictions"]["state"] == "waiting")
            file.write(text[5000:])
        assert watch.has_read(2000)
        assert not watch.warnings
        with log.open("r+") as file:
            file.write((rows := flipped(rows, 900)).to_csv(index=False))
        eventually(lambda: watch.report()["confusion"] == confusion(rows))


def test_an_outage_ends_when_the_rows_are_back(log):
    save(rows := frame(100), log)
    with following(log) as watch:
        assert watch.has_read(100)
        save(frame(20, seed=1), log)
        [outage] = eventually(watch.outages)
        assert "truncated or removed" in outage
        assert watch.report()["confusion"] == confusion(rows)
        save(frame(150), log)
        assert watch.has_read(150)
        assert not watch.outages()


def test_a_new_file_that_cannot_be_read_is_an_outage_until_it_is_mended(log):
    save(frame(100), log)
    with following(log) as watch:
        eventually(lambda: not watch.watch.is_catching_up)
        log.rename(log.with_name("log.csv.1"))
        log.write_text("a,b,c\n1,2,3\n")
        assert "name the label column" in eventually(watch.outages)[0]
        save(frame(20, seed=1), log)
        assert watch.has_read(120)


@pytest.mark.slow
def test_kills_amid_rewrites_and_recounts_lose_and_double_nothing(source, log, once, tmp_path):
    rows, state = frame(300_000), tmp_path / "state"
    command = [sys.executable, "-m", "streameval", "watch", source, "--state", state]
    save(rows[:100_000], log)
    once(source)

    def committed():
        return read_state(state).board.counts["accepted"]

    for turn in range(1, 4):
        before = committed()
        with subprocess.Popen(command) as process:
            try:
                for size in (0, 20_000, 40_000):
                    rows = flipped(rows, turn * 1000 + size)
                    rows[: 80_000 + turn * 60_000 + size].to_csv(log, index=False)
                eventually(lambda before=before: committed() != before)
            finally:
                process.kill()
    aged(log)
    report = once(source)
    assert (report["confusion"], bool(recounts(report))) == (confusion(rows), True)


@pytest.mark.parametrize("scores", [["a", "b"], "by_name"])
def test_rows_of_several_classes_are_known_again(source, log, once, scores):
    rows = frame(200).assign(a=lambda rows: rows["score"], b=lambda rows: 1 - rows["score"])
    rows["by_name"] = [json.dumps({"a" if a > 0.5 else "b": 0.5 + a / 2}) for a in rows["a"]]
    for version in (rows[:100], flipped(rows, 50)):
        save(version.assign(label=version["label"].map({1: "a", 0: "b"})), log)
        report = once(source, task="multiclass", score=scores)
        right = (version["label"] == (version["a"] > 0.5)).mean()
        assert report["metrics"]["accuracy"] == pytest.approx(right)


def test_a_packed_log_may_be_written_again(log, once):
    for version in (frame(100), frame(200), flipped(frame(200), 150)):
        save(version, packed := log.with_name("log.csv.gz"))
        assert once(packed)["confusion"] == confusion(version)


def test_a_service_recounts_its_log_only_while_no_event_has_come_by_request(log):
    save(rows := frame(100), log)
    with service(source=str(log)) as caller:
        eventually(lambda: caller.report()["n"] == 100)
        save(rows := flipped(rows, 50), log)
        eventually(lambda: caller.report()["confusion"] == confusion(rows))
        caller.send("predictions", [{"label": 1, "score": 0.9}])
        save(flipped(rows, 60), log)
        eventually(lambda: caller.status("healthz") == 503)
        report = caller.report()
    assert "request" in report["sources"]["predictions"]["detail"]
    assert report["confusion"]["tp"] == confusion(rows)["tp"] + 1


def test_changed_labels_have_their_predictions_read_again(log, once):
    rows, labels = frame(100).reset_index(names="id"), log.with_name("labels.csv")
    save(rows[["id", "score"]], log)
    for version in (rows, flipped(rows, 3)):
        save(version[["id", "label"]], labels)
        report = once(log, labels_from=str(labels), id="id")
        assert (report["confusion"], report["labels"]["read"]) == (confusion(version), 100)


def test_rows_that_meet_by_order_never_go_on_past_a_loss(log, once):
    labels = log.with_name("labels.csv")
    save(frame(10)[["score"]], log)
    save(frame(20)[["label"]], labels)
    once(log, **(options := {"labels_from": str(labels), "in_order": True, "allow_gaps": True}))
    save(frame(5, seed=1)[["score"]], log)
    with pytest.raises(se.InputError, match="later rows would meet the wrong ones"):
        once(log, **options)


def test_parquet_grows_without_a_recount_after_older_files_have_expired(log, once):
    save(first := frame(50, seed=1), old := log.with_name("old.parquet"))
    for size in (100, 400, 1000):
        save(frame(size), log.with_name("new.parquet"))
        report = once(log.parent)
        old.unlink(missing_ok=True)
    assert (report["confusion"], recounts(report)) == (
        confusion(pd.concat([first, frame(1000)])),
        [],
    )


@pytest.mark.parametrize("removes_first", [True, False])
@pytest.mark.parametrize(("before", "after"), [slow(1, 1), slow(1, 5), slow(20, 1), (3, 4)])
def test_files_may_be_replaced_merged_and_split(log, once, before, after, removes_first):
    rows = frame(2000)
    for part in range(before):
        save(rows[part::before], log.with_name(f"old-{part}.parquet"))
    once(log.parent)
    rows = flipped(rows, 1000)
    for part in range(after):
        save(rows[part::after], log.with_name(f"new-{part}.parquet"))
    if not removes_first:
        once(log.parent)
    for path in log.parent.glob("old-*"):
        path.unlink()
    assert once(log.parent)["confusion"] == confusion(rows)


def test_a_partition_with_wholly_other_rows_stops_until_the_user_decides(log, once):
    save(frame(100), old := log.parent / "day=1" / "part-a.parquet")
    once(log.parent)
    old.unlink()
    save(rows := frame(80, seed=1), old.with_name("part-b.parquet"))
    with pytest.raises(se.InputError, match="day=1 has made way"):
        once(log.parent)
    assert once(log.parent, discard=True)["confusion"] == confusion(rows)


@pytest.mark.parametrize("digits", [slow(1), slow(2), 3, slow(6)])
def test_files_that_expire_as_others_come_stay_counted(log, once, digits):
    days = [frame(size, seed, digits) for seed, size in enumerate([300, 900, 300, 40, 40, 2000])]
    for day, rows in enumerate(days):
        log.with_name(f"{day - 2}.csv").unlink(missing_ok=True)
        save(rows, log.with_name(f"{day}.csv"))
        report = once(log.parent)
    assert report["confusion"] == confusion(pd.concat(days))


@pytest.mark.parametrize(
    "way", [slow("create"), "compress", slow("copytruncate"), slow("compress\ndelaycompress")]
)
def test_logrotate_between_runs_loses_and_repeats_nothing(source, log, once, tmp_path, way):
    if not (shutil.which("logrotate") or os.environ.get("CI")):
        pytest.skip("logrotate is not installed")
    (rules := tmp_path / "rules").write_text(f"{log} {{\nrotate 3\n{way}\n}}\n")
    rules.chmod(0o600)
    rows, written = frame(1150), 0
    steps = "write run write rotate write run rotate run write rotate write rotate run"
    for step in steps.split():
        if step == "write":
            is_new = not (log.exists() and log.stat().st_size)
            rows[written : (written := written + 230)].to_csv(
                log, mode="a", header=is_new, index=False
            )
        elif step == "rotate":
            subprocess.run(["logrotate", "-f", "-s", tmp_path / "status", rules], check=True)
        else:
            aged(*log.parent.iterdir())
            assert once(source)["confusion"] == confusion(rows[:written])


def test_a_second_header_is_read_on_from(log, once):
    rows = frame(80)
    save(rows[:60], log)
    for part, columns in ((rows[60:70], ["more", "score", "label"]), (rows[70:], None)):
        text = part.assign(more=7)[["more", "score", "label"]]
        text.to_csv(log, mode="a", header=bool(columns), index=False)
        assert once(log)["confusion"] == confusion(rows[: part.index[-1] + 1])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_position_holds_no_value_of_a_row(log, once, tmp_path, suffix):
    rows, log = frame(10).assign(email="ann@example.org"), log.with_suffix(f".{suffix}")
    is_csv = suffix == "csv"
    log.write_text(rows.to_csv() if is_csv else rows.to_json(orient="records", lines=True))
    once(log)
    stored = json.dumps(read_state(tmp_path / "state").positions)
    assert not any(str(value) in stored for value in ["example.org", *rows["score"]])


@pytest.mark.parametrize(
    ("start", "kept"),
    [
        ("# a note\nlabel,score,email\n1,0.5,ann@b.c\n", "label,score,email\n"),
        ("1,0.5,ann@b.c\n", ""),
        ('{"label": 1, "to": {"mail": "ann@b.c"}}\n', '{"label": null, "to": {"mail": null}}\n'),
    ],
)
def test_an_earlier_position_loses_its_rows(start, kept):
    old = {"files": [{"opening": start, "tail": start}], "header": start}
    new = upgraded_position(old)
    assert (new["header"], "ann@" in json.dumps(new), upgraded_position(new)) == (kept, False, new)


@pytest.mark.parametrize("keep", [shutil.copy, os.rename])
@pytest.mark.parametrize("name", ["log.csv.old", slow("log-2026-12-21.csv")])
def test_a_backup_with_a_rotated_name_does_not_count_beside_the_new_version(log, once, keep, name):
    rows = frame(700)
    save(rows[:400], log)
    once(log)
    for version in (rows[:600], flipped(rows[:600], 1), flipped(rows, 1)):
        keep(log, log.with_name(name))
        save(version, log)
        assert once(log)["confusion"] == once(log)["confusion"] == confusion(version)


def test_a_new_version_is_known_though_a_run_found_it_still_empty(log, once):
    save((rows := frame(600))[:400], log)
    once(log)
    log.rename(log.with_name("log.csv.1"))
    for size in (0, 3, 600):
        save(rows[:size], log)
        report = once(log)
    assert report["confusion"] == confusion(rows)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_merged_files_are_known_though_their_rows_are_all_alike(log, once, order):
    rows = frame(600, digits=0)
    parts = [rows[start : start + 200] for start in range(0, 600, 200)]
    for number, part in enumerate(parts):
        save(part, log.with_name(f"{number}.csv"))
    once(log.parent)
    for path in log.parent.iterdir():
        path.unlink()
    save(pd.concat(parts[number] for number in order), log)
    assert once(log.parent)["confusion"] == confusion(rows)


@pytest.mark.parametrize("role", ["label", "score"])
def test_another_column_is_counted_afresh(log, once, role):
    rows = frame(300)
    save(rows.assign(other=1 - rows[role]), log)
    once(log)
    expected = confusion(rows.assign(**{role: 1 - rows[role]}))
    assert once(log, **{role: "other"})["confusion"] == expected
    assert len(recounts(once(log))) == 1


@pytest.mark.parametrize("kind", ["file", "folder", slow("sqlite")])
def test_a_column_that_earlier_rows_lack_applies_from_then_on(log, once, kind):
    rows, options = frame(1000).assign(at=range(1000)), {}
    renamed = rows.assign(truth=rows["label"].where(rows.index >= 900).astype("Int64"))
    for size, label in ((900, "label"), (1000, "truth")):
        source = log
        if kind == "file":
            save(renamed[:size], log)
        elif kind == "folder":  # whose second file has no such column
            parts = renamed[:300].assign(truth=rows["label"]), rows[300:900], renamed[900:size]
            for number, part in enumerate(filter(len, parts)):
                save(part, log.with_name(f"{number}.csv"))
            source = log.parent
        else:
            pytest.importorskip("sqlalchemy")
            with closing(sqlite3.connect(log)) as database:
                renamed[size // 1000 * 900 : size].to_sql("t", database, if_exists="append")
            source, options = f"sqlite:///{log}", {"query": "select * from t", "cursor": "at"}
        report = once(source, label=label, **options)
    assert (report["confusion"], recounts(report)) == (confusion(rows), [])


def test_the_same_ids_on_a_later_day_are_a_new_log(log, once):
    weeks = [
        frame(100, week).assign(id=range(100), time=1_700_000_000 + 604_800 * week + np.arange(100))
        for week in range(3)
    ]
    for week, rows in enumerate(weeks):
        if week:
            log.rename(log.with_name(f"log.csv.{week}"))
        save(rows, log)
        report = once(log, id="id", wait="1d")
    assert report["confusion"] == confusion(pd.concat(weeks))


def test_a_first_row_that_is_alike_by_chance_is_no_rewrite(log, once):
    save(rows := frame(100, digits=2), log)
    once(log)
    log.rename(log.with_name("log.csv.1"))
    save(rows[:1], log)
    once(log)
    save(pd.concat([rows[:1], frame(1, seed=1)]), log)
    assert once(log)["n"] == 102


def test_a_backup_of_a_log_with_ids_and_no_times_is_known_by_its_values(log, once):
    save((rows := frame(120).assign(id=range(120)))[:80], log)
    once(log, id="id")
    log.rename(log.with_name("log.csv.1"))
    save(rows, log)
    assert once(log, id="id")["rows"]["read"] == 120


def test_a_recount_that_a_missing_file_holds_up_is_made_once_that_is_back(log, once, tmp_path):
    rows = frame(100).assign(id=range(100))
    save(rows.drop(columns="label").assign(other=1 - rows["score"]), log)
    save(rows[["id", "label"]], labels := tmp_path / "labels.csv")
    options = {"id": "id", "labels_from": str(labels)}
    once(log, **options)
    content = labels.read_bytes()
    labels.unlink()
    with suppress(se.InputError):
        once(log, score="other", **options)
    labels.write_bytes(content)
    assert once(log, **options)["confusion"] == confusion(rows.assign(score=1 - rows["score"]))
