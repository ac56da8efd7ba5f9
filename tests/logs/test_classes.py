import json

import numpy as np
import pytest
from scipy.special import softmax

from streameval.accumulators.sparse import as_dense
from tests.logs.helpers import read, refusal


def multiclass(source, **settings):
    return read(source, task="multiclass", **settings)


def json_lines(*scores, label="a"):
    return "".join(json.dumps({"label": label, "score": each}) + "\n" for each in scores)


def test_predicted_classes(write):
    name = write("label,guess,score\ncat,Dog,0.9\n dog,1.0,0.8\nNA,1,0.7\nnone,cat,0.1\n1,1,0\n")
    log = multiclass(name, prediction="guess")
    assert log.labels == ["cat", "dog", None, "none", "1"]
    assert log.predictions == ["dog", "1", "1", "cat", "1"]
    assert log.batches[0].scores is None
    assert "'Dog'" in log.warnings[0]


def test_declared_classes_keep_their_letter_case_and_may_look_missing(write):
    name = write("label,guess\na,A\nNA,b\n")
    log = multiclass(name, prediction="guess", classes="a,A,NA,B")
    assert (log.labels, log.predictions, log.warnings) == (["a", "NA"], ["A", "B"], [])


def test_a_refused_row_leaves_no_class_behind(write):
    name = write("label,guess,shop\na,a,x\nghost,0.5,y\n")
    (batch,) = multiclass(name, prediction="guess", by="shop", on_error="skip").batches
    assert (batch.labels.names, batch.segments["shop"].names) == (["a"], ["x"])


def test_a_score_column_for_each_class(write):
    name = write("label,a,b\nB,0.2,0.8\n")
    log = multiclass(name, score="a,b")
    assert (log.classes, log.labels, log.scores) == (("a", "b"), ["b"], [[0.2, 0.8]])
    assert multiclass(name, score="a,b", classes="b,a").scores == [[0.8, 0.2]]
    assert multiclass(name, score="a,b", classes="B,z").scores == [[0.2, 0.8]]
    assert "--classes" in refusal(name, task="multiclass", score="a,b", classes="x,z")


@pytest.mark.parametrize(
    "cell",
    [
        "[0.5  0.25 0.25]",
        '"[0.5, 0.25, 0.25]"',
        '"(0.5,0.25,0.25)"',
        '"[ 5.0e-01 2.5e-01\n 2.5e-01 ]"',
        '"[np.float64(0.5), np.float64(0.25), np.float64(0.25)]"',
        '"array([0.5, 0.25, 0.25], dtype=float32)"',
        '"tensor([[0.5, 0.25, 0.25]])"',
        "\"{0: 0.5, 1: np.float32(0.25), '2': 0.25}\"",
        '"{""2"": 0.25, ""1"": 0.25, ""0"": 0.5}"',
    ],
)
def test_scores_printed_into_a_cell(write, cell):
    log = multiclass(write(f"label,proba\n2.0,{cell}\n"))
    assert (log.batches[0].classes, log.labels) == (("0", "1", "2"), ["2"])
    assert log.scores == [[0.5, 0.25, 0.25]]


@pytest.mark.parametrize("bad", [[0.5], [0.1, 0.2, 0.7], [0.5, None], [0.5, "x"], [], None, 0.5])
def test_a_list_of_the_wrong_shape(write, bad):
    name = write(json_lines([0.1, 0.9], bad, [1, 0]))
    log = multiclass(name, classes="a,b", on_error="skip")
    assert (log.scores, log.rejected[0].line) == ([[0.1, 0.9], [1, 0]], 2)


def test_a_list_cut_short_by_numpy_is_refused(write):
    assert "finite" in refusal(write("label,proba\n0,[0.1 ... 0.2]\n"), task="multiclass")


def test_a_single_score_is_not_enough(write):
    assert "repeat --score" in refusal(write("label,score\na,0.9\n"), task="multiclass")
    assert "--task multiclass" in refusal(write("label,score\n1,[0.1 0.9]\n"))


def test_among_probabilities_a_missing_class_scores_zero(write):
    text = json_lines(*[{"a": 0.7, "b": 0.3}] * 5000, {"c": 1}, label="A")
    last = multiclass(write(text), block_size=50_000).batches[-1]
    assert (last.classes, last.labels.names) == (("a", "b", "c"), ["a"])
    assert as_dense(last.scores, 3)[-2:].tolist() == [[0.7, 0.3, 0], [0, 0, 1]]


def test_other_scores_must_name_every_class(write):
    name = write(json_lines({"a": 2.0, "b": -1.0}, {"a": 3.0}, {"a": 0.5}))
    assert [row.line for row in multiclass(name, on_error="skip").rejected] == [2, 3]


def test_a_key_outside_the_declared_classes(write):
    name = write(json_lines({"A": 0.5, "b": 0.5}, {"a": 0.5, "z": 0.5}))
    log = multiclass(name, classes="b,a", on_error="skip")
    assert (log.scores, log.rejected[0].line) == ([[0.5, 0.5]], 2)


def test_softmax(write):
    logits = [[1.0, -2.0], [1000.0, 999.0]]
    log = multiclass(write(json_lines(*logits)), classes="a,b", softmax=True)
    np.testing.assert_allclose(log.scores, softmax(logits, axis=1))


def test_multilabel(write):
    name = write("a,b,pa,pb\n1,no,0.9,0.2\n,,0.1,0.3\n1,,0.5,0.5\n0,1,0.4,x\n")
    log = read(name, task="multilabel", label="a,b", score="pa,pb", on_error="skip")
    assert (log.batches[0].classes, log.labels) == (("a", "b"), [[True, False], None])
    assert log.scores == [[0.9, 0.2], [0.1, 0.3]]
    assert [(row.line, row.column) for row in log.rejected] == [(4, "b"), (5, "pb")]


@pytest.mark.parametrize("cell", ["[0,3 0,7]", "[{'a': 0.7}]"])
def test_a_list_of_anything_but_plain_numbers_is_refused(write, cell):
    assert "holds no lists" in refusal(write(f"label;score\n1;{cell}\n"), task="multiclass")


@pytest.mark.parametrize("classes", ["dog,cat", "a,b"])
def test_classes_in_another_order_than_their_columns_are_refused(write, classes):
    name = write("label,p_dog,p_cat\n,0.75,0.25\n")
    log = read(name, task="multiclass", score="p_dog,p_cat", classes=classes)
    assert (log.scores, log.warnings) == ([[0.75, 0.25]], [])
    message = refusal(name, task="multiclass", score="p_dog,p_cat", classes="cat,dog")
    assert "their names say otherwise" in message


def test_too_many_keys_are_refused_by_the_reader(write):
    text = "".join(f'{{"y": "a", "score": {{"id{n}": 1}}}}\n' for n in range(5001))
    assert "more than 5,000 classes" in refusal(write(text), task="multiclass")


def test_a_respelled_header_does_not_pass_for_classes(write):
    settings = {"task": "multiclass", "prediction": "guess"}
    log = read(write("label,guess\na,b\nLabel,Guess\nguess,guess\n"), **settings)
    assert (log.labels, log.lines) == (["a", "guess"], [2, 4])
    assert "line 3: a second header" in refusal(
        write("label,guess\na,b\nguess,label\n"), **settings
    )


@pytest.mark.parametrize("block_size", [40, 1 << 20])
@pytest.mark.parametrize(
    ("head", "tail", "name"),
    [
        ("discrete,discrete\nclass,meta\n", "", "discrete"),
        ("1 2 3,1 2 3\nclass,meta\n", "", "1 2 3"),
        ("", "Total,Total\n", "Total"),
        ("", "18,18\n", "18"),
    ],
)
def test_a_row_of_types_or_totals_is_no_sample(write, head, tail, name, block_size):
    rows = "".join(f"{1 + row % 3},{1 + row // 3}\n" for row in range(9))
    log, given = write(f"label,guess\n{head}{rows}{tail}"), {"prediction": "guess"}
    assert repr(name) in refusal(log, task="multiclass", block_size=block_size, **given)


@pytest.mark.parametrize("rows", ["a,a\nb,b\nc,c\n", "a,a\n" * 3 + "b,c\n" * 3 + "c,c\n"])
def test_a_rare_class_may_come_last(write, rows):
    assert multiclass(write(f"label,guess\n{rows}"), prediction="guess").labels[-1] == "c"
