"""The options for other tools' shapes, through `replay` and `watch` alike."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn import metrics


@pytest.fixture(params=["replay", "watch --once"])
def either(request, run):
    return lambda line, **files: run(f"{request.param} {line} --format json", **files)


def test_confidence(either):
    log = "y,p,c\n1,1,0.9\n0,0,0.95\n1,0,0.6\n0,1,0.55\n0,0,0.7\n"
    report = either("a.csv --prediction p --confidence c", a=log).report
    expected = metrics.roc_auc_score([1, 0, 1, 0, 0], [0.9, 0.05, 0.4, 0.55, 0.3])
    assert report["metrics"]["roc_auc"] == pytest.approx(expected)


def test_confidence_among_several_classes(either):
    log = "y,p,c\nash,ash,0.9\noak,elm,0.5\nelm,elm,0.6\n"
    ending = either("a.csv --task multiclass --prediction p --confidence c", a=log)
    assert ending.report["metrics"]["accuracy"] == pytest.approx(2 / 3)
    assert ending.report["n"] == 3


def test_names_beside_the_scores_and_renamed(either):
    log = "y;n;p\nash;['A', 'elm'];[0.7, 0.3]\nash;['elm', 'A'];[0.8, 0.2]\n"
    ending = either("a.csv --task multiclass --score p --classes-from n --rename A=ash", a=log)
    assert ending.report["metrics"]["accuracy"] == 0.5


def test_a_compound_key_under_other_names(either):
    files = {"p": "u,i,score\na,x,0.9\na,y,0.2\n", "l": "item,user,label\ny,a,0\nx,a,1\n"}
    line = "p.csv --labels-from l.csv --id u --id i --label-id user --label-id item"
    report = either(line, **files).report
    assert (report["n"], report["metrics"]["accuracy"]) == (2, 1)


def test_rows_in_order(either):
    line = "p.csv --labels-from l.csv --in-order --on-error skip"
    report = either(line, p="score\n0.9\noops\n0.2\n0.8\n", l="label\n1\n1\n0\nNA\n").report
    assert (report["n"], report["metrics"]["accuracy"]) == (2, 1)
    ending = either(line, l="label\n1\n1\n0\n")
    assert ending.status == 2
    assert "4 rows of predictions and 3 of labels" in ending.err
    assert "--in-order needs --labels-from" in either("log.csv --in-order").err


def test_a_watch_keeps_rows_in_order_across_restarts(run):
    line = "watch p.csv --labels-from l.csv --in-order --once --state s --format json"
    assert run(line, p="score\n0.9\noops\n0.2\n", l="label\n1\n").report["n"] == 1
    for name, more in (("p.csv", "0.8\n"), ("l.csv", "1\n0\n1\n")):
        with Path(name).open("a") as log:
            log.write(more)
    report = run(line).report
    assert (report["n"], report["metrics"]["accuracy"]) == (3, 1)
    assert "rename was" in run(f"{line} --rename a=b").err


def test_a_segment_in_the_log_of_labels(either):
    files = {"p": "id,score\na,0.9\n", "l": "id,label,Usage\na,1,Public\n"}
    line = "p.csv --labels-from l.csv --id id --by"
    assert "--by 'usage' names a column of the labels' log" in either(f"{line} usage", **files).err
    assert "no column 'city'" in either(f"{line} city").err


@pytest.mark.parametrize("join", ["", "--labels-from a.csv --id id"])
@pytest.mark.parametrize(
    ("labels", "options"),
    [(["[1, 0]", "[1, 1]"], ""), (["['a']", "['b', 'a']"], "--label labels --classes a,b")],
)
def test_multilabel_lists(either, join, labels, options):
    log = "id;labels;p\nx;{};[0.9, 0.4]\ny;{};[0.6, 0.35]\n".format(*labels)
    line = f"a.csv --task multilabel --score p --threshold 0.7 --threshold 0.3 {options} {join}"
    expected = metrics.f1_score([[1, 0], [1, 1]], [[1, 1], [0, 1]], average="micro")
    assert either(line, a=log).report["metrics"]["f1_micro"] == pytest.approx(expected)


def test_each_label_keeps_its_place_in_later_logs(run):
    files = {"a": "labels;p\n['a', 'b'];['a']\n", "b": "labels;p\n['b'];['b']\n"}
    report = run(
        "replay a.csv b.csv --task multilabel --prediction p --format json", **files
    ).report
    assert report["classes"]["b"]["metrics"]["recall"] == 0.5


def test_a_folder_is_a_column(either):
    Path("city=Oslo").mkdir()
    Path("log.csv").rename("city=Oslo/log.csv")
    assert "Oslo" in json.dumps(either("city=Oslo/log.csv --by city").report["segments"])


def test_no_secret_is_printed(either):
    ending = either("nosuch://KEY:hunter2@bucket/a.csv")
    assert "nosuch://bucket/a.csv" in ending.err
    assert "hunter2" not in ending.err


def test_csv_is_utf8_in_any_locale(tmp_path):
    (tmp_path / "a.csv").write_text("label,score,city\n1,0.9,Zürich\n", "utf-8")
    command = [sys.executable, "-m", "streameval", "replay", "a.csv", "--by=city", "--format=csv"]
    in_ascii = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "Zürich".encode() in subprocess.check_output(command, cwd=tmp_path, env=in_ascii)
