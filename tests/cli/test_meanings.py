"""A log is read rightly or refused, by a replay and by a watch alike. Values are worked by hand."""

import json
import uuid
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

import streameval as se
from streameval.accumulators.canonical import canonical_text
from streameval.logs.values.ids import canonical_ids
from streameval.monitor.store import digests

MANY = "--task multiclass --prediction p"
ROUTES = pytest.mark.parametrize("command", ["replay", "watch --once"])


def table(rows):
    return rows.replace(" ", "\n").replace("_", " ") + "\n"


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


RIGHT = {
    "marks of no label": (table("y,score bad,.9 ok,.8 ?,.9 .,.1"), "--positive bad", 2, 0.5),
    "marks among classes": (table("y,p 1,1 2,2 2,1 1,1 ?,1 .,2"), MANY, 4, 0.75),
    "a mark that is a class": (table("y,p ?,? a,? a,a a,a"), f"{MANY} --classes ?,a", 4, 0.75),
    "two negatives": (
        table("y,score bad,.9 ok,.2 None,.7 None,.1"),
        "--positive bad --negative ok --negative None",
        4,
        0.75,
    ),
    "one against the rest": (
        table("y,score a,.9 b,.2 c,.7"),
        "--positive a --negative *",
        3,
        2 / 3,
    ),
    "a third value that is filtered out": (
        table("y,score a,.9 b,.2 c,.7"),
        "--positive a --where y!=c",
        2,
        1,
    ),
    "words beside digits": (table("y,p yes,1 no,1 no,0 no,0"), "--prediction p", 4, 0.75),
    "leading zeros": (table("y,p 003,3 010,10 010,3 003,3"), MANY, 4, 0.75),
    "a prediction's case": (table("y,p cat,Cat cat,cat dog,DOG dog,cat"), MANY, 4, 0.75),
    "letters that are declared": (table("y,p k,K K,K k,k k,k"), f"{MANY} --classes k,K", 4, 0.75),
    "answers outside the classes": (
        table("y,a,b,p a,2,-1,a b,-1,2,no_idea b,0,3,b a,1,0,pass"),
        f"{MANY} --classes a,b --score a --score b",
        4,
        0.5,
    ),
    "classes that are trusted": (table("y,p a,c b,d"), f"{MANY} --trust classes", 2, 0),
    "codes with a point": (table("y,p 1.5,1.5 2.5,1.5"), f"{MANY} --classes 1.5,2.5", 2, 0.5),
    "months": (table("t,y,score 202511,1,.9 202512,0,.9"), "--time t --time-format %Y%m", 2, 0.5),
    "JSON in text": (
        lines(*({"y": 1, "body": json.dumps({"out": {"p": [0, p]}})} for p in (0.9, 0.2))),
        "--score body.out.p.1",
        2,
        0.5,
    ),
    "JSON in a cell": (table('y,r 1,"{""p"":0.9}" 0,"{""p"":0.8}"'), "--score r.p", 2, 0.5),
    "a null under a path": (
        lines(*({"y": y, "v": [{"d": d}]} for y, d in ["aa", "bb", "bb", ("a", None)])),
        "--task multiclass --prediction v.0.d --rename =none",
        4,
        0.75,
    ),
    "one-hot labels": (
        lines({"y": [0.0, 1.0], "score": [0.3, 0.7]}, {"y": [True, False], "score": [0.4, 0.6]}),
        "--task multiclass --classes b,a",
        2,
        0.5,
    ),
}

REFUSED = {
    "a third value": (table("y,score bad,.9 ok,.2 tbd,.7"), "--positive bad", "--negative"),
    "a value that is not named": (
        table("y,score bad,.9 ok,.2 tbd,.7 tbd,.7"),
        "--positive bad --negative ok",
        "'tbd' is neither",
    ),
    "an outlier detector": (table("y,p true,-1 false,1"), "--prediction p", "-1 may mean"),
    "initials": (table("y,score T,.9 N,.2"), "", "--positive"),
    "another spelling": (table("y,p a,a! b,b"), "--prediction p --positive a", "--rename"),
    "letters": (table("y,p k,K K,K q,q"), MANY, "--classes"),
    "words in both columns": (table("y,p Polish,polish polish,Polish"), MANY, "--classes"),
    "a final point": (table("y,p cat,cat. dog,dog"), MANY, "--rename"),
    "no shared class": (table("y,p cat,c dog,d"), MANY, "--rename"),
    "no declared class": (table("y,p cat,c dog,d"), f"{MANY} --classes cat,dog", "--rename"),
    "predictions from 0": (table("y,p 1,0 2,1 3,2"), MANY, "from 1 and from 0"),
    "labels from 0": (table("y,p 0,1 1,2"), MANY, "count from 0 and from 1"),
    "a segment with a point": (table("c,y,score Rome,1,.9 Rome.,0,.2"), "--by c", "'Rome.'"),
    "scores from 0": (
        lines({"y": 1, "score": [0.8, 0.1, 0.1]}, {"y": 2, "score": [0.1, 0.8, 0.1]}),
        "--task multiclass",
        "--classes",
    ),
    "totals below words": (table("y,p a,a b,b Summe,2"), MANY, "totals"),
    "totals below numbers": (table("y,p 1,1 2,2 Total,3"), MANY, "totals"),
    "a class named NA": (table("y,p NA,NA EU,NA EU,EU"), MANY, "--classes"),
    "a ruled line": (table("y,p ---,--- a,a ====,===="), MANY, "line 2"),
    "years": (table("t,y,score 2024,1,.9 2025,0,.2"), "--time t", "--time-format"),
    "a header or a row": (
        table("true,guess a,a b,a"),
        "--task multiclass --label 1 --prediction 2",
        "a header or a row",
    ),
    "quotes as tokens": ('w y p\n" a a\nso b b\n" a b\n', MANY, "quote"),
    "columns in another order": (
        table("isA,isB,pB,pA 1,0,.1,.9"),
        "--task multilabel --label isA --label isB --score pB --score pA",
        "'pB', 'pA'",
    ),
    "two columns exchanged": (
        table("y,pa,pb,rest a,.8,.1,.1").replace(",p", ",p_"),
        "--task multiclass --score p_a --score p_b --score rest --classes b,a,c",
        "their names say otherwise",
    ),
    "a first row like a comment": ("# 1,1,.9\n# 2,1,.9\nx,0,.1\n", "--label 2 --score 3", "line 1"),
    "0 and -1 in a list": (
        lines({"y": [1, 0, -1], "score": [0.9, 0.1, 0.1]}),
        "--task multilabel",
        "--negative",
    ),
    "a near miss": (table("c,y,score DE,1,.9 DE.,0,.9 DE.,0,.9"), "--where c=DE", "'c!=DE.'"),
    "columns, not records": ('{"y": {"0": 1}, "score": {"0": 0.9}}\n', "", "orient='records'"),
}


@ROUTES
@pytest.mark.parametrize(("text", "flags", "n", "accuracy"), RIGHT.values(), ids=RIGHT)
def test_read_rightly(run, command, text, flags, n, accuracy):
    report = run(f"{command} a.csv {flags} --format json", a=text).report
    assert (report["n"], report["metrics"]["accuracy"]) == (n, pytest.approx(accuracy))


@ROUTES
@pytest.mark.parametrize(("text", "flags", "cause"), REFUSED.values(), ids=REFUSED)
def test_refused_with_the_cause(run, command, text, flags, cause):
    ending = run(f"{command} a.csv {flags}", a=text)
    assert (ending.status, ending.out) == (2, "")
    assert cause in ending.err


def test_only_an_explicit_skip_reads_past_many_bad_rows(run):
    text = table("y,score 1,.9 0,x 0,x")
    assert run("watch --once a.csv", a=text).status == 2
    assert run("watch --once a.csv --on-error skip --format json").report["n"] == 1


@ROUTES
def test_spellings_of_an_id_meet(run, command):
    key = str(uuid.UUID(int=0xABCDEF))
    scores = table(f"id,score 5,.9 {key},.9 caf\u00e9,.9 007,.9")
    labels = table(f"id,y 5.0,1 {key.upper()},1 cafe\u0301,0 7,1")
    line = f"{command} a.csv --labels-from b.csv --id id --format json"
    report = run(line, a=scores, b=labels).report
    assert (report["n"], report["metrics"]["accuracy"]) == (3, pytest.approx(2 / 3))


def test_a_column_of_ids_has_the_canonical_text_of_each():
    ids = ["1.0", "-2.00", "1.5", "007", " a ", "TRUE", "Ab", str(uuid.UUID(int=0xAB)).upper()]
    for given in (ids, [*ids, "e\u0301\u00a0x"]):
        expected = list(map(canonical_text, given))
        assert canonical_ids(pa.array(given)).to_pylist() == expected
        assert canonical_ids(pa.array(["x", "|".join(given)])[1:]).to_pylist() == [
            "|".join(expected)
        ]


def test_a_state_that_holds_ids_as_they_were_spelled_still_meets_them(tmp_path, monkeypatch):
    key = str(uuid.UUID(int=0xABCDEF)).upper()
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(digests, "canonical_ids", lambda ids: ids)
        with se.Monitor(se.BinaryEvaluator(), state=tmp_path, wait="1d") as monitor:
            monitor.log_prediction(key, 0.9)
            monitor.log_label("5.0", 0)
    with se.Monitor(se.BinaryEvaluator(), state=tmp_path, wait="1d") as monitor:
        monitor.log_label(key, 1)
        monitor.log_prediction("5.0", 0.9)
        monitor.log_prediction("6.0", 0.9)
        monitor.log_label(6, 1)
        assert monitor.report().metrics["accuracy"] == pytest.approx(2 / 3)


@ROUTES
def test_logs_with_their_ids_in_different_orders_do_not_meet_by_row(run, command):
    line = f"{command} a.csv --labels-from b.csv --in-order --format json"
    scores = table("user-id,score 1,.9 2,.2 3,.2")
    assert "different orders" in run(line, a=scores, b=table("Id,y 3,0 2,0 1,1")).err
    assert run(line, b=table("Id,y 1,1 2,0 3,0")).report["metrics"]["accuracy"] == 1


def test_of_two_sheets_that_fit_one_is_named(run):
    book = openpyxl.Workbook()
    for title, score in (("train", 0.9), ("test", 0.2)):
        sheet = book.create_sheet(title)
        sheet.append(["label", "score"])
        sheet.append([1, score])
    book.save(Path("a.xlsx"))
    assert "'train', 'test' all have the wanted columns" in run("replay a.xlsx").err
    assert "no sheet 'tset'" in run("replay a.xlsx --sheet tset").err
    assert run("replay a.xlsx --sheet test --format json").report["metrics"]["accuracy"] == 0
