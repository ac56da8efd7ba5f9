"""Messages suit their caller, and say which log they mean."""

import pytest

from streameval.errors import InputError, called_from
from streameval.logs import LogReader, LogSettings, Rejection
from tests.logs.helpers import read, refusal


@pytest.mark.parametrize(
    ("text", "settings", "phrases"),
    [
        ("label,score\nspam,0.5\n", {}, ["with positive=", "on_error='skip'"]),
        ("label,score\n1,0.5\n", {"by": "city"}, ["no column 'city' for by="]),
        ("label,score\na,0.5\nb,0.5\n", {"positive": "c"}, ["'c' never occurs", "give positive="]),
        ("label,score,t\n1,0.5,20260314\n", {"time": "t"}, ["time_format='%Y%m%d'"]),
        ("label,score\n1,0.5\n", {"softmax": True}, ["need task='multiclass'"]),
    ],
)
def test_python_callers_are_told_of_keywords(write, text, settings, phrases):
    with called_from("replay_log"):
        message = refusal(write(text), **settings)
    assert "--" not in message
    assert all(phrase in message for phrase in phrases)


def labels(name, **options):
    settings = LogSettings(holds="predictions", id="id", **options).for_labels(())
    return list(LogReader(name, settings))


def test_the_time_of_labels_is_label_time(write):
    name = write("id,label,time,date\na,1,5,6\n")
    with pytest.raises(InputError, match="no column 'seen' for --label-time"):
        labels(name, label_time="seen")
    with pytest.raises(InputError, match="choose with --label-time"):
        labels(name, time="made")
    assert labels(name, label_time="date", time_format="s")[0].times.tolist() == [6]
    assert labels(write("id,label\na,1\n"), time="made")[0].times is None


def test_a_batch_refuses_further_rows(write):
    text = "id,label,score,city\na,1,0.1,Rome\nb,1,oops,Rome\nc,0,0.3,Oslo\nd,1,0.4,Bonn\n"
    (batch,) = read(write(text), id="id", by="city", on_error="skip").batches
    late = {row: Rejection("a.csv", line, None, None, "late", "") for row, line in [(2, 5), (0, 2)]}
    rest = batch.refusing(late)
    assert (rest.ids.to_pylist(), rest.scores.tolist()) == (["c"], [0.3])
    assert rest.segments["city"].names == ["Oslo"]
    assert [row.line for row in rest.rejected] == [2, 3, 5]
    with pytest.raises(InputError, match=r"line 2: late.*--on-error skip"):
        raise rest.rejected[0].as_error()
