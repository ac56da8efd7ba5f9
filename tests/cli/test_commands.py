import csv
import inspect
import io
import os
import re
from pathlib import Path

import pytest
from sklearn.metrics import fbeta_score

import streameval as se
from streameval.cli import commands


def test_the_version_names_the_engine(run):
    assert run("--version") == (0, f"streameval {se.__version__} ({se.ENGINE} engine)\n", "")


@pytest.mark.parametrize("command", ["", "replay", "watch", "serve", "merge", "show", "backup"])
def test_every_help_has_an_example(run, command):
    ending = run(f"{command} --help")
    assert ending.status == 0
    assert f"streameval {command}" in ending.out.partition("Example")[2]


@pytest.mark.parametrize(
    ("command", "flag"), [("replay", "--label"), ("watch", "--alert"), ("serve", "--state")]
)
def test_a_help_starts_with_a_few_common_flags(run, command, flag):
    first_panel = run(f"{command} --help").out.partition(" Options ")[2].partition("--help")[0]
    flags = re.findall(r"^. (--[a-z-]+)", first_panel, re.MULTILINE)
    assert flag in flags
    assert len(flags) <= 10


def test_the_flags_are_the_keywords_of_the_python_call():
    flags, keywords = (inspect.signature(f).parameters for f in (commands.replay, se.replay_log))
    assert flags.keys() ^ keywords.keys() == {"format", "progress"}


def test_a_message_leaves_a_users_text_as_it_is(run):
    assert "no column 'stall_after' for --by" in run("replay log.csv --by stall_after").err
    with pytest.raises(se.InputError, match="no column 'stall_after' for by="):
        se.replay_log("log.csv", by="stall_after")


@pytest.mark.parametrize("command", ["replay log.csv", "watch log.csv --once", "show log.seval"])
def test_a_metric_with_a_parameter_is_reported_and_gated(run, command):
    run("replay log.csv --threshold 0.3 --save log.seval")
    flags = "--metric 'fbeta(0.5)' --require 'fbeta(2) > 0.5' --format json"
    report = run(f"{command} {flags} {'' if 'show' in command else '--threshold 0.3'}").report
    for beta in (0.5, 2):
        expected = fbeta_score([1, 0, 1, 0], [1, 1, 1, 0], beta=beta)
        assert report["metrics"][f"fbeta({beta})"] == pytest.approx(expected)
    assert report["gates"][0]["passed"]


def test_the_text_report(run):
    status, out, err = run("replay log.csv --by shop --require 'roc_auc > 0.7'")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert (status, err) == (0, "")
    assert "Columns: label = label (found by name), score = score (found by name), by = shop" in out
    assert {"Rows: 4 read, 4 used", "positive 1 1", "roc_auc > 0.7 0.7500 yes"} <= set(lines)
    assert "a 2 0.5000 0.5000 1.0000 0.6667 1.0000 1.0000" in lines


def test_the_text_report_of_a_join(run):
    logs = {"p": "id,date,score\n1,2026-05-04,0.9\n2,2026-05-04,0.1\n", "l": "id,label\n1,1\n"}
    out = run("replay p.csv --labels-from l.csv --id id --every 1d", **logs).out
    assert "Labelled: 50.0% of the predictions; more labels may come" in out
    assert "2026-05-04 1 1.0000 1.0000 1.0000 1.0000" in " ".join(out.split())
    assert "50.0% no" in " ".join(out.split())


@pytest.mark.parametrize(
    ("log", "flags", "expected"),
    [
        ("y,prob\n1,3e-9\n0,2e-9\n1,1e-9\n", "", {"roc_auc": 0.5, "precision": None}),
        ("y,prob\n1,70\n0,60\n0,-4\n", "--threshold -1", {"roc_auc": 1, "log_loss": None}),
        ("y,prob\n1,0.5\n0,0.5\n0,0.5\n", "", {"roc_auc": 0.5, "recall": 0}),
        ("y,prob\n0,0.6\n0,0.1\n", "", {"roc_auc": None, "specificity": 0.5}),
        ("y,prob\n0,0.7\n1,0.2\n,0.1\n", "--positive 0", {"f1": 1, "prevalence": 0.5}),
        ("y,said,w\n1,1,1\n1,0,4\n", "--prediction said --weight w", {"recall": 0.2}),
        ("Export;\r\n\r\nY;Prob\r\n1;0,7\r\n0;0,8\r\n", "", {"roc_auc": 0}),
        ('y,prob\n1,"0,700"\n0,"1,000"\n', "--decimal ,", {"brier": pytest.approx(0.545)}),
        ("y\tprob\nYes\t70%\n no \t20%\nNA\t5%\n", "", {"accuracy": 1}),
        ('{"y": 1, "m": {"p": "0.7"}}\n{"y": "0", "m": {"p": 0}}\n', "--score m.p", {"f1": 1}),
        ("y,prob\n1,[0.2 0.8]\n0,[0.4 0.6]\n", "--task multiclass", {"accuracy": 0.5}),
        ("y,p\nx,x\nx,z\n", "--task multiclass --prediction p", {"balanced_accuracy": 0.5}),
        ("y,p\nx,z\nv,v\n", "--task multiclass --prediction p --window 1", {"f1_macro": 1}),
        (
            "y,x,v,z\nx,.6,.3,.1\nv,.1,.8,.1\n",
            "--task multiclass --score x --score v --score z",
            {"roc_auc_macro": 1},
        ),
        (
            "date,y,prob\n02/03/2026,1,0.9\n03/02/2026,1,0.1\n",
            "--window 7d --time-format %d/%m/%Y",
            {"recall": 1},
        ),
        ("y,prob\n", "", {"accuracy": None}),
    ],
)
def test_small_logs(run, log, flags, expected):
    metrics = run(f"replay a.csv {flags} --format json", a=log).report["metrics"]
    assert {key: metrics[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "log", "words"),
    [
        ("replay a.csv", 'y,prob,n\n1,0.9,"a\nb"\n\n0,low,c\n', ["a.csv", "line 5", "prob", "low"]),
        ("replay a.csv", "y,prob\n0.5,0.9\n", ["line 2", "'y'", "0.5"]),
        ("replay a.csv", "y,prob\nspam,0.9\n", ["spam", "--positive"]),
        ("replay a.csv --positive spma", "y,prob\nspam,0.9\nham,0\n", ["spma", "spam", "ham"]),
        ("replay a.csv --prediction p", "y,p\n1,0.7\n", ["0.7", "--score"]),
        ("replay a.csv", "y,target,prob\n1,0,0.7\n", ["--label", "target"]),
        ("replay a.csv", 'y,prob,n\n1,0.9,"a\n0,0.2,b\n', ["line 2", "quote"]),
        ("replay a.csv --every 1d", "date,y,prob\n05/06/2026,1,0.9\n", ["--time-format"]),
        ("replay a.csv", "y,prob\n1,\x1b[2J\n", ["\\x1b[2J"]),
        ("replay a.csv", "", ["a.csv"]),
        ("replay log.csv --window 1h", "", ["--time"]),
        ("replay absent.csv", "", ["absent.csv", "no such file"]),
        ("replay log.csv --labels-from log.csv", "", ["--id"]),
        ("replay - --labels-from - --id id", "", ["standard input"]),
        ("replay log.csv --threshold high", "", ["--threshold"]),
        ("replay", "", ["Missing"]),
        ("show absent.seval", "", ["absent.seval", "No such file"]),
        ("show log.csv", "", ["log.csv", "not a saved"]),
        ("merge .", "", ["directory"]),
    ],
)
def test_bad_input_ends_with_2_and_names_the_cause(run, line, log, words):
    status, out, err = run(line, a=log)
    assert (status, out) == (2, "")
    assert [word for word in words if word not in err] == []


def test_a_failed_gate_ends_with_1_after_the_report_and_the_files(run):
    status, out, err = run("replay log.csv --require 'roc_auc >= 0.8' --save a.seval")
    assert (status, err) == (1, "failed: roc_auc >= 0.8 is required, but roc_auc is 0.75\n")
    assert out.startswith("Binary report")
    assert run("show a.seval --require 'roc_auc >= 0.75'").status == 0
    assert run("merge a.seval --require 'roc_auc < 0.75'").status == 1
    assert run("show a.seval --require 'auc > 0'").status == 2


def test_warnings_go_to_standard_error_once(run):
    ending = run("replay a.csv --format json", a="y,prob\n1,4\n0,-4\n")
    assert ending.report["n"] == 2
    assert ending.err.startswith("warning: some scores are outside [0, 1]")
    assert ending.err.count("\n") == 1


def test_skipped_rows_of_both_logs_are_counted_and_kept(run):
    logs = {"p": "id,score\n1,0.9\n2,oops\n", "l": "id,label\n1,1\n2,0.5\n"}
    flags = "--labels-from l.csv --id id --on-error skip --rejects bad.csv --format json"
    ending = run(f"replay p.csv {flags}", **logs)
    assert (ending.report["rows"]["rejected"], ending.report["labels"]["rejected"]) == (1, 1)
    assert "skipped 2 bad rows; the first: p.csv, line 3" in ending.err
    kept = csv.DictReader(Path("bad.csv").read_text().splitlines())
    assert [(row["file"], row["raw"]) for row in kept] == [("p.csv", "2,oops"), ("l.csv", "2,0.5")]


def test_merging_saved_shards_equals_one_replay(run):
    run("replay log.csv --by shop --save one.seval")
    run("replay a.csv --by shop --save two.seval", a="label,score,shop\n1,0.1,b\n0,0.7,c\n")
    whole = run("replay log.csv a.csv --by shop --format json").report
    merged = run("merge one.seval two.seval --save both.seval --format json").report
    assert merged == run("show both.seval --format json").report
    assert merged["metrics"] == pytest.approx(whole["metrics"])
    assert [segment["n"] for segment in merged["segments"]] == [2, 3, 1]
    assert "more than once" in run("merge one.seval ./one.seval").err


def test_a_refused_merge_names_the_files_and_the_setting(run):
    run("replay log.csv --save one.seval")
    run("replay log.csv --threshold 0.3 --save two.seval")
    status, _, err = run("merge one.seval two.seval --save both.seval")
    assert (status, Path("both.seval").exists()) == (2, False)
    assert "one.seval and two.seval: cannot merge evaluators that differ in threshold" in err


def test_the_page_is_written_by_each_command(run):
    assert run("replay log.csv --by shop --every 2 --save a.seval --html replay.html").status == 0
    for command in ("show", "merge"):
        assert run(f"{command} a.seval --html {command}.html").status == 0
    for command in ("replay", "show", "merge"):
        assert "0.7500" in Path(f"{command}.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--save log.csv", "also an input"),
        ("--html link.csv", "also an input"),
        ("--rejects ./a.csv --labels-from 'a.*' --id shop", "also an input"),
        ("--save out --html ./out", "also the file of --save"),
        ("--save absent/out", "No such file"),
        ("--html .", "a folder"),
        ("--rejects -", "must name a file"),
    ],
)
def test_outputs_are_checked_before_anything_is_read_or_written(run, flags, reason):
    os.link("log.csv", "link.csv")
    status, _, err = run(f"replay log.csv --label absent {flags}", a="shop,label\n")
    assert status == 2
    assert reason in err
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "link.csv", "log.csv"]


def test_merge_never_overwrites_an_input(run):
    run("replay log.csv --save one.seval")
    assert "also an input" in run("merge one.seval --save one.seval").err


def test_csv_has_the_totals_and_a_row_for_each_period_and_segment(run):
    out = run("replay log.csv --every 3 --by shop --format csv").out
    columns = ("first_row", "shop", "scope", "n", "fp", "roc_auc")
    assert [tuple(map(row.get, columns)) for row in csv.DictReader(io.StringIO(out))] == [
        ("", "", "all", "4", "1", "0.75"),
        ("", "a", "segment", "2", "1", "1.0"),
        ("", "b", "segment", "2", "0", "1.0"),
        ("1", "", "all", "3", "1", "0.5"),
        ("1", "a", "segment", "2", "1", "1.0"),
        ("1", "b", "segment", "1", "0", ""),
        ("4", "", "all", "1", "0", ""),
        ("4", "b", "segment", "1", "0", ""),
    ]


def test_text_from_a_log_stays_text(run):
    log = "y,prob,n\n1,0.9,=1+1\n1,0.9,-3\n1,0.9,\x1b[2J\n1,0.9,\n1,0.9,late\n"
    out = run("replay a.csv --by n --max-segments 4 --format csv", a=log).out
    found = {(row["by.n"], row["scope"]) for row in csv.DictReader(io.StringIO(out))}
    segments = {(name, "segment") for name in ("'=1+1", "-3", "\\x1b[2J", "")}
    assert found == {("", "all"), ("", "overflow"), *segments}
    assert "\x1b" not in run("replay a.csv --by n").out
