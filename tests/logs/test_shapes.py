"""Predictions in the shapes that other tools write."""

import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.logs import Block, LogSettings, sniff
from tests.logs.helpers import read, refusal


@pytest.fixture(params=["jsonl", "untidy jsonl", "parquet", "csv", "csv of json"])
def saved(request, write):
    """Save records in each format that can hold lists."""

    def save(records):
        if request.param == "parquet":
            pq.write_table(pa.Table.from_pylist(records), write(b"", "a.parquet"))
            return "a.parquet"
        if "jsonl" in request.param:
            end = ",\n" if request.param.startswith("untidy") else "\n"
            return write("".join(json.dumps(record) + end for record in records), "a.jsonl")
        spell = str if request.param == "csv" else json.dumps
        rows = [
            [
                spell(cell) if isinstance(cell, list) else str(cell).replace("None", "")
                for cell in r.values()
            ]
            for r in records
        ]
        quoted = [['"' + cell.replace('"', '""') + '"' for cell in row] for row in rows]
        return write("".join(",".join(row) + "\n" for row in [list(records[0]), *quoted]))

    return save


def rows(names, *values):
    return [dict(zip(names.split(), row, strict=True)) for row in values]


def test_confidence_is_the_score_of_the_predicted_class(write):
    name = write("label,p,score\n1,1,0.9\n0,0,0.7\n1,0,0.55\n0,1,0.3\n0,1,1.2\n0,,0.5\n")
    log = read(name, prediction="p", confidence="score", on_error="skip")
    assert log.scores == [0.9, 0.3, 0.45, 0.3]
    assert [row.reason for row in log.rejected] == [
        "is not a probability, from 0 to 1",
        "is no prediction",
    ]


def test_confidence_among_several_classes_or_labels(write):
    name = write("label,p,c\nash,elm,0.6\noak,ash,0.9\n")
    log = read(name, task="multiclass", prediction="p", confidence="c")
    assert (log.batches[0].classes, log.scores) == (("ash", "elm"), [[0, 0.6], [0.9, 0]])
    assert not log.warnings
    name = write("a,b,pa,pb,ca,cb\n1,0,1,0,0.8,0.9\n")
    log = read(name, task="multilabel", label="a,b", prediction="pa,pb", confidence=["ca", "cb"])
    assert log.scores == [[0.8, 0.1]]


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"confidence": "c"}, "needs the --prediction"),
        ({"confidence": "c", "prediction": "p", "score": "s"}, "--confidence or --score"),
        ({"classes_from": "n", "task": "multiclass", "score": "a,b"}, "one --score column"),
        ({"id": "a", "in_order": True}, "--id or --in-order"),
        ({"id": ["a", "b"], "label_id": "c"}, "one --label-id for each --id: 1 for 2"),
        ({"rename": "a"}, "takes OLD=NEW"),
        ({"rename": ["a=b", "a=c"]}, "two new names"),
    ],
)
def test_options_that_contradict_each_other(settings, phrase):
    assert phrase in refusal("unread.csv", **settings)


def test_an_item_of_a_list(saved):
    name = saved(rows("label p", (1, [0.25, 0.75]), (0, [0.875, 0.125]), (0, [0.5]), (1, None)))
    log = read(name, score="p.1", on_error="skip")
    assert log.scores == [0.75, 0.125]
    assert [row.reason[:13] for row in log.rejected] == ["has no item 1", "is no score"]
    assert "--score p.1" in refusal(name, score="p")


def test_an_item_serves_any_role(saved):
    top = [[{"label": "New York", "score": 0.75}], [{"label": "Rome", "score": 0.875}]]
    name = saved(rows("y out tags", ("Rome", top[0], ["a, b", "c"]), ("Rome", top[1], ["d", "e"])))
    log = read(
        name, prediction="out.0.label", confidence="out.0.score", positive="Rome", by="tags.0"
    )
    assert (log.scores, log.segment("tags.0")) == ([0.25, 0.875], ["a, b", "d"])
    assert "'out.0.score'" in refusal(name, score="out", positive="Rome")
    assert "has no item 2" in refusal(name, label="tags.2", score="out.0.score", positive="a")


def test_a_column_of_that_very_name_comes_before_an_item(write):
    assert read(write('label,p,p.1\n1,"[0.1,0.2]",0.3\n'), score="p.1").scores == [0.3]
    assert read(write("1\t[0.1, 0.2]\n0\t[0.6, 0.4]\n"), label="1", score="2.1").scores == [
        0.2,
        0.4,
    ]
    assert "no item 0" in refusal(write("label;p\n1;[[0.1, 0.9], [0.2, 0.8]]\n"), score="p.0")


def test_a_vector_of_spark(write):
    vector = {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]}
    sparse = {"type": 0, "size": 3, "indices": [0, 2], "values": [0.5, 0.5]}
    table = pa.Table.from_pylist(rows("label p", (1, vector), (0, sparse)))
    log = read(table, score="p.1", on_error="skip")
    assert (log.scores, len(log.rejected)) == ([0.75], 1)


def test_a_list_of_one_is_its_number(saved, write):
    log = read(saved(rows("label score w", ([1], [0.75], [2]), ([0], [0.25], [3]))), weight="w")
    assert (log.labels, log.scores, log.weights) == ([True, False], [0.75, 0.25], [2, 3])
    log = read(write("label;score\n1;0,5\n1;tensor([0.25])\n0;[[0.75]]\n0;(5)\n"), on_error="skip")
    assert (log.scores, len(log.rejected)) == ([0.5, 0.25, 0.75], 1)


def test_lists_of_label_and_score(saved):
    def pairs(**scores):
        return [{"label": name, "score": score} for name, score in scores.items()]

    twice = pairs(ash=0.5) * 2
    name = saved(
        rows("y out", ("ash", pairs(elm=0.75, ash=0.25)), ("elm", pairs(ash=1.0)), ("elm", twice))
    )
    log = read(name, task="multiclass", score="out", on_error="skip")
    assert (log.batches[0].classes, log.scores) == (("ash", "elm"), [[0.25, 0.75], [1, 0]])
    assert log.rejected[0].reason == "has two scores for one class"
    assert read(name, score="out", positive="ash", on_error="skip").scores == [0.25, 1]


BESIDE = rows(
    "y names p", ("ash", ["elm", "ash"], [0.75, 0.25]), ("elm", ["ash", "elm"], [0.875, 0.125])
)


def test_names_beside_the_scores(saved):
    name = saved([*BESIDE, {"y": "ash", "names": ["ash"], "p": [0.5, 0.5]}])
    options = {"score": "p", "classes_from": "names", "on_error": "skip"}
    log = read(name, task="multiclass", **options)
    assert (log.batches[0].classes, log.scores) == (("ash", "elm"), [[0.25, 0.75], [0.875, 0.125]])
    assert "a score for each name in 'names'" in log.rejected[0].reason
    assert read(name, positive="elm", **options).scores == [0.75, 0.125]


def test_names_that_were_overlooked_are_pointed_out(saved):
    name = saved(BESIDE)
    assert "--classes-from 'names'" in refusal(name, task="multiclass", score="p")
    for options in (
        {"task": "multiclass", "score": "p", "classes": "ash,elm"},
        {"score": "p.1", "positive": "elm"},
    ):
        assert "--classes-from 'names'" in refusal(name, **options)
    for sound in (["ash", "elm"], ["some", "words"]):
        name = saved([row | {"names": sound} for row in BESIDE])
        assert not read(name, task="multiclass", score="p", classes="ash,elm").warnings


@pytest.mark.parametrize("names", ["['b c' 'a']", "[b c, a]", "('b c', 'a')"])
def test_names_as_numpy_spark_and_python_print_them(write, names):
    log = read(
        write(f"y;n;p\na;{names};[0.7 0.3]\n"), task="multiclass", score="p", classes_from="n"
    )
    assert (log.batches[0].classes, log.scores) == (("a", "b c"), [[0.3, 0.7]])


def test_renamed_classes(write):
    name = write("label,p\n0,LABEL_0\n1.0,label_1\n-1,LABEL_1\n")
    renames = {"LABEL_0": "cat", "LABEL_1": "dog", 0: "cat", 1: "dog", -1: ""}
    log = read(name, task="multiclass", prediction="p", rename=renames)
    assert (log.labels, log.predictions) == (["cat", "dog", None], ["cat", "dog", "dog"])
    log = read(name, prediction="p", rename=["LABEL_0=1", "LABEL_1=0", "0=1", "1=0", "-1="])
    assert (log.labels, log.predictions) == ([True, False, None], [True, False, False])
    log = read(
        write("label,score\n<=50K.,0.1\n>50K,0.9\n"), rename="<=50K.=<=50K", positive="<=50K"
    )
    assert log.labels == [True, False]


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("label;0;1\ncat;0.7;0.3\n", "0,1"),
        ("label;p\ncat;[0.7, 0.3]\n", "p"),
        ("label;p\ncat;{0: 0.7, 1: 0.3}\n", "p"),
    ],
)
def test_the_classes_of_scores_are_renamed_too(write, text, score):
    log = read(write(text), task="multiclass", score=score, rename=["0=cat", "1=dog"])
    assert (log.batches[0].classes, log.scores) == (("cat", "dog"), [[0.7, 0.3]])
    assert "one class" in refusal(
        "a.csv", task="multiclass", score=score, rename=["0=cat", "1=cat"]
    )


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([[1, 0, 1], [0, 0, 0], None], ()),
        ([[True, False, True], [False] * 3, None], ()),
        ([[2, 0], [], None], ()),
        ([["c", "A"], [], None], ("a", "b", "c")),
    ],
)
def test_multilabel_rows_as_lists(saved, labels, classes):
    name = saved([{"labels": each, "scores": [0.75, 0.5, 0.25]} for each in labels])
    log = read(name, task="multilabel", score="scores", classes=classes)
    assert log.labels == [[True, False, True], [False] * 3, None]
    assert (log.classes, log.scores[0]) == (classes or ("0", "1", "2"), [0.75, 0.5, 0.25])


def test_multilabel_lists_mix_with_columns(saved):
    name = saved(rows("a b p said", (1, 0, [0.75, 0.5], ["b"]), (0, 1, [0.25, 0.5], ["a", "b"])))
    log = read(name, task="multilabel", label="a,b", score="p", prediction="said")
    assert (log.classes, log.predictions) == (("a", "b"), [[False, True], [True, True]])
    assert "one --score for each" in refusal(name, task="multilabel", label="a,b", score="a")


def test_a_multilabel_list_that_does_not_fit_is_refused(saved):
    name = saved([{"labels": each, "score": [0.5] * 3} for each in ([1, 0, 1], [1, 0], [0, 2, 1])])
    log = read(name, task="multilabel", on_error="skip")
    assert [row.reason for row in log.rejected] == ["is not 1 or 0 for each of 3 labels"] * 2


def test_lists_of_labels_that_start_late():
    settings = LogSettings(task="multilabel", classes=("a", "b"))
    decoder = sniff("a.csv", b"labels;score\n;[0.1, 0.2]\n", settings, complete=False)
    batch = decoder.decode(Block(b"[0, 1];[0.1, 0.2]\n['a'];[0.1, 0.2]\n['z'];[0.1, 0.2]\n"))
    assert (batch.labels.tolist(), len(batch.rejected)) == ([[False, True], [True, False]], 1)


WEKA = """
=== Predictions on test data ===

    inst#     actual  predicted error {} (id)
        1 1:New York 1:New York       {} (a)
        2     2:Rome 1:New York   +   {} (b)
        3        1:?     2:Rome       {} (c)

"""
STARRED = ("*0.9,0.1", "*0.6,0.4", "0.2,*0.8")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_wekas_plain_text(write, end):
    name = write(WEKA.format("prediction", 0.9, 0.6, 0.8).replace("\n", end))
    log = read(name, prediction="predicted", confidence="prediction", positive="2:Rome", id="id")
    assert (log.labels, log.scores) == ([False, True, None], [0.1, 0.4, 0.8])
    assert (log.lines, log.ids, log.warnings) == ([5, 6, 7], ["a", "b", "c"], [])


@pytest.mark.parametrize(
    "text",
    [
        WEKA.format("distribution", *STARRED),
        "inst#,actual,predicted,error,distribution,\n1,1:New York,1:New York,,{}\n"
        "2,2:Rome,1:New York,+,{}\n3,1:?,2:Rome,,{}\n".format(*STARRED),
    ],
)
def test_wekas_starred_distributions(write, text):
    log = read(write(text), task="multiclass", score="distribution")
    assert log.classes == ("1:New York", "2:Rome")
    assert log.scores == [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]
    assert read("a.csv", score="distribution.1", positive="2:Rome").scores == [0.1, 0.4, 0.8]
    if text.startswith("inst#,"):
        assert read("a.csv", score="6", positive="2:Rome").scores == [0.1, 0.4, 0.8]


@pytest.mark.parametrize(
    ("text", "label", "score"),
    [
        (",0,1\n0,1,0.9\n1,0,0.2\n", "2", "3"),
        ("0,1\n1.0,0.9\n0.0,0.2\n", "1", "2"),
        ("0,1,2\na,1,0.9\nb,0,0.2\n", "2", "3"),
        (",0,1,2\n0,1,0.9,5\n1,0,0.2,6\n", "2", "3"),
    ],
)
def test_a_header_of_numbers_is_no_sample(write, text, label, score):
    log = read(write(text), label=label, score=score)
    assert (log.scores, log.lines) == ([0.9, 0.2], [2, 3])
    assert "read as a header" in log.warnings[0]


@pytest.mark.parametrize("rest", ["0/1,%\n1,0.9\n0,0.2\n", "1,0.9\n0,0.2\n1,0.4\nTotal,1.5\n"])
def test_a_row_of_totals_or_units_is_not_blamed_on_positive(write, rest):
    message = refusal(write(f"label,score\n{rest}"))
    assert "totals or units" in message
    assert "--positive" not in message
    assert "--positive" in refusal(write("label,score\n1,0.9\n2,0.2\n"))


@pytest.mark.parametrize("block_size", [60, 1 << 20])
@pytest.mark.parametrize("before", [1, 5000])
def test_a_json_key_may_change_its_case(write, before, block_size):
    first = '{"out": {"label": 1}, "score": 0.5, "Zoné": "a"}\n' * before
    name = write(first + '{"Out": {"LABEL": 0}, "Score": 0.25, "ZONÉ": "b"}\n')
    log = read(name, block_size * before, label="out.label", by="zoné")
    assert (log.labels[-1], log.scores[-1], log.segment("zoné")[-1]) == (False, 0.25, "b")


def test_json_keys_that_differ_only_in_case_stay_apart(write):
    name = write('{"label": 1, "Label": 0, "score": 0.5}\n{"Label": 1, "score": 0.5}\n')
    assert read(name, label="label").labels == [True, None]


@pytest.mark.parametrize("before", [1, 30_000])
def test_a_weight_that_may_have_a_thousands_point(write, before):
    name = write("label;p;w\n" + "1;1;980\n" * before + "0;1;1.234\n")
    assert "say which with --decimal" in refusal(name, prediction="p", weight="w")
    assert read(name, prediction="p", weight="w", decimal=",").weights[-1] == 1234
    assert read(name, prediction="p", weight="w", decimal=".").weights[-1] == 1.234
    for plain in ("label,p,w\n1,1,980\n0,1,1.234\n", "label;p;w\n1;1;2.000\n0;1;1.234\n"):
        assert read(write(plain), prediction="p", weight="w").weights[-1] == 1.234


def test_a_decimal_is_the_number_that_its_text_would_be(write):
    texts = [f"0.{digits:04}" for digits in range(10_000)]
    scores = pa.array(map(Decimal, texts), pa.decimal128(5, 4))
    lists = pa.FixedSizeListArray.from_arrays(scores, 1)
    pq.write_table(pa.table({"label": [1] * len(texts), "score": scores, "p": lists}), write(b""))
    assert read("a.csv").scores == read("a.csv", score="p").scores == list(map(float, texts))


@pytest.mark.parametrize("block_size", [10, 1000])
def test_a_cell_means_the_same_whatever_its_neighbours_are(write, block_size):
    name = write('y\tp\na\t[{"label": "a", "score": 1}]\na\t{"a": 0.5}\n')
    assert read(name, block_size, task="multiclass", score="p").scores == [[1], [0.5]]
    name = write("y\tp\n1\t[0.1, 0.9]\n1\t{0: 0.2, 1: 0.8}\n")
    assert read(name, block_size, score="p.1").scores == [0.9, 0.8]
    name = write("y\tp\n1\t[0.123456]\n1\t(0.8,)\n")
    assert read(name, block_size, score="p").scores == [0.123456, 0.8]
