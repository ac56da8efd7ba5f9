import math
import pickle

import pytest

from streameval.errors import InputError
from streameval.logs import Column, LogSettings
from tests.logs.helpers import read, refusal


def column_of(values, name, others="label;score", filler="1;0.5"):
    return f"{name};{others}\n" + "".join(f"{value};{filler}\n" for value in values)


def labels(values):
    return column_of(values, "label", "score", "0.5")


def test_spellings_of_binary_labels(write):
    true, false = ["1", "1.0", "+1", "True", " yes", "1,0"], ["0", "0.0", "FALSE", "No", "00"]
    missing = ["", "NA", "NaN", "null", "None", "#N/A"]
    log = read(write(labels(true + false + missing)))
    assert log.labels == [True] * 6 + [False] * 5 + [None] * 6


def test_minus_one_is_negative_but_refused_beside_zero(write):
    log = read(write(labels(["1", "-1"])))
    assert (log.labels, log.warnings) == ([True, False], [])
    name = write(labels(["1", "-1", "0"]))
    assert "-1 may mean an outlier or no label" in refusal(name)
    assert read(name, negative=["0", "-1"]).labels == [True, False, False]
    assert read(name, rename="-1=").labels == [True, None, False]


def test_word_labels_need_a_positive_class(write):
    name = write(labels(["Fraud", " legit ", "FRAUD", "none", "NA"]))
    assert "'Fraud'" in refusal(name)
    assert "--positive" in refusal(name)
    assert "--negative" in refusal(name, positive="fraud")
    log = read(name, positive="fraud", negative="*")
    assert (log.labels, log.negatives) == ([True, False, True, False, None], ["legit", "none"])


def test_zero_and_single_letters_as_the_positive_class(write):
    assert read(write(labels(["0.0", "1", "false"])), positive="0").labels == [True, False, True]
    assert read(write(labels(["F", "N"])), positive="F").labels == [True, False]


def test_a_positive_class_that_never_occurs(write):
    assert "'fraud', 'legit'" in refusal(write(labels(["fraud", "legit"])), positive="frod")
    assert "never occurs" in read(write(labels(["legit"])), positive="fraud").warnings[0]


def test_predictions_in_other_words_than_the_labels_are_refused(write):
    settings = {"positive": "a", "negative": "*", "prediction": "guess"}
    assert "never occurs in 'guess'" in refusal(write("label,guess\na,1\nb,0\n"), **settings)
    assert read(write("label,guess\na,b\nb,c\nc,b\n"), **settings).predictions == [False] * 3


@pytest.mark.parametrize("settings", [{}, {"positive": "1"}, {"task": "multiclass"}])
def test_a_fraction_is_no_class(write, settings):
    message = refusal(write("label,guess\n1,0.9\n"), prediction="guess", **settings)
    assert "'0.9'" in message
    assert "--score" in message


def test_a_blank_prediction_is_refused(write):
    assert "a blank is no prediction" in refusal(write("label,guess\n1,\n"), prediction="guess")


@pytest.mark.parametrize("score", ["", "nan", "inf", "1e291", "-1e999", "0x10", "1_0", "#DIV/0!"])
def test_unfit_scores(write, score):
    log = read(write(f"label,score\n1,0.5\n0,{score}\n1,-1e290\n"), on_error="skip")
    assert (log.scores, [row.line for row in log.rejected]) == ([0.5, -1e290], [3])


def test_weights(write):
    name = write(column_of(["2", "0", "-1", "1e-101", "1e101", "", "1e100"], "w"))
    assert read(name, weight="w", on_error="skip").weights == [2, 0, 1e100]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1,234", "0,5", "1.234,5", "2.000"], [1.234, 0.5, 1234.5, 2000]),
        (["1,234", "0.5", "1,234.5", "2.000"], [1234, 0.5, 1234.5, 2]),
        (["40.7%", "\N{MINUS SIGN}2", "0,5", "0.25"], [0.407, -2, 0.5, 0.25]),
    ],
)
def test_the_log_shows_its_decimal_mark(write, written, expected):
    assert read(write(column_of(written, "score", "label", "1"))).scores == expected


def test_a_comma_that_could_be_either_needs_a_setting(write):
    name = write("label;score\n1;1,234\n")
    assert "--decimal" in refusal(name)
    assert (read(name, decimal=",").scores, read(name, decimal=".").scores) == ([1.234], [1234])


def test_segments(write):
    name = write(column_of(["NA", "", " DE ", "DE", "e\u0301", "\u00e9", "007"], "Land"))
    assert read(name, by="land").segment("land") == ["NA", None, "DE", "DE", "é", "é", "007"]


def test_a_column_may_have_two_roles(write):
    log = read(write("label,score\n1,0.50\n"), by="label,score")
    assert (log.scores, log.segment("score"), log.segment("label")) == ([0.5], ["0.50"], ["1"])


def test_ids_stay_text(write):
    name = write(column_of(["007", "9007199254740993", " a+b ", "", "1.23457E+17"], "id"))
    log = read(name, id="id", on_error="skip")
    assert log.ids == ["007", "9007199254740993", "a+b"]
    assert "rounded" in log.rejected[1].reason


NOON = 1773489600.0  # date -u -d "2026-03-14 12:00" +%s
TIMES = {
    "2026-03-14T12:00:00Z": NOON,
    "2026-03-14 12:00:00": NOON,
    "2026-03-14 12:00": NOON,
    "2026-03-14T17:30:00+05:30": NOON,
    "2026-03-14T07:00:00-0500": NOON,
    "2026-03-14 13:00:00+01": NOON,
    "2026-03-14 12:00:00 UTC": NOON,
    "2026-03-14 13:00:00 +0100": NOON,
    "2026-03-14T12:00:00.250000000Z": NOON + 0.25,
    "2026-03-14 12:00:00,250": NOON + 0.25,
    "20260314T120000Z": NOON,
    "2026-03-14": NOON - 43200,
    "1773489600": NOON,
    "1773489600.5": NOON + 0.5,
    "1773489600000": NOON,
    "1773489600000000": NOON,
    "1773489600000000000": NOON,
    "2026/3/14 12:00": NOON,
    "14.03.2026 12:00": NOON,
    "14/3/2026 1:00:00.5 PM +01:00": NOON + 0.5,
    "14 March 2026 at 12:00": NOON,
    "Mar 14th, 2026 12:00 PM": NOON,
    "14-Mar-2026 12:00 AM": NOON - 43200,
    "Sat, 14 Mar 2026 12:00:00 GMT": NOON,
    "Sat Mar 14 12:00:00 2026": NOON,
    "14/Mar/2026:13:00:00 +0100": NOON,
    "0001-01-01": -62135596800.0,
}


@pytest.mark.parametrize(("text", "seconds"), TIMES.items())
def test_spellings_of_a_time(write, text, seconds):
    assert read(write(column_of([text], "time")), need_time="required").times == [seconds]


def test_spellings_of_a_time_mix(write):
    assert read(write(column_of(TIMES, "ts")), time="ts").times == list(TIMES.values())


@pytest.mark.parametrize(
    "text",
    ["2026-02-30", "14/03/26", "2026-03-14 12:00 CST", "12:00", "20260314", "1e30", "inf", "May"],
)
def test_a_time_that_would_be_a_guess_is_refused(write, text):
    assert "--time-format" in refusal(write(column_of([NOON, text], "time")), time="time")


def test_day_or_month_first(write):
    name = write(column_of(["01/01/1970", "01/02/1970"], "date"))
    assert "line 3" in refusal(name, time="date", on_error="skip")
    assert "--time-format" in refusal(name, time="date")
    assert read(name, time="date", time_format="%m/%d/%Y").times == [0, 86400]
    proven = write(column_of(["02/01/1970", "13/01/1970"], "date"))
    assert read(proven, time="date").times == [86400, 12 * 86400]


def test_a_time_format_gives_a_unit_or_a_pattern(write):
    assert read(write(column_of([1500], "t")), time="t", time_format="ms").times == [1.5]
    assert read(write(column_of([19700102], "t")), time="t", time_format="%Y%m%d").times == [86400]


def test_times_are_read_only_when_needed(write):
    name = write(column_of(["soon"], "time"))
    assert read(name).batches[0].times is None
    assert "--time" in refusal(write(labels(["1"])), need_time="required")


def test_the_two_sides_of_a_join(write):
    settings = {"id": "id", "time": "at", "by": "shop", "need_time": "optional", "time_format": "s"}
    log = read(write("id,score,at,shop,label\na,0.5,7,x,junk\n"), holds="predictions", **settings)
    assert (log.ids, log.times, log.labelled) == (["a"], [7], [False])
    log = read(write("id,label\na,1\n"), holds="labels", **settings)
    assert (log.ids, log.labels, log.times) == (["a"], [True], [])
    log = read(write("id,label,date\na,1,\nb,0,9\n"), holds="labels", **settings)
    assert log.times == pytest.approx([math.nan, 9], nan_ok=True)


def test_columns_are_found_only_when_one_name_fits(write):
    name = write("label,Proba,actual\n1,0.9,0\n")
    assert (
        refusal(name) == "a.csv: the label could be any of 'label', 'actual'; choose with --label"
    )
    assert read(name, label="ACTUAL").columns == (
        Column("label", "actual", 2),
        Column("score", "Proba", 1, found=True),
    )
    assert "the columns are 'a', 'b'" in refusal(write("a,b\n1,0.9\n"))
    assert "no column 'w' for --weight" in refusal(write(labels(["1"])), weight="w")


@pytest.mark.parametrize(
    ("settings", "flag"),
    [
        ({"score": ("a", "b")}, "--task"),
        ({"label": ("a", "b")}, "--task multilabel"),
        ({"softmax": True}, "--task multiclass"),
        ({"holds": "labels"}, "--id"),
        ({"on_error": "ignore"}, "--on-error"),
        ({"task": "multiclass", "positive": "a"}, "--positive"),
        ({"task": "multiclass", "score": ("a", "b"), "classes": ("x",)}, "--classes"),
        (
            {"task": "multilabel", "label": tuple("abc"), "score": ("a", "b")},
            "one --score for each",
        ),
    ],
)
def test_settings_that_contradict_each_other(settings, flag):
    with pytest.raises(InputError, match=flag):
        LogSettings(**settings)


def test_settings_can_be_sent_to_a_worker():
    settings = LogSettings(by=("shop",), positive="fraud")
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_day_numbers_of_a_spreadsheet(write):
    name = write(column_of(["46095.5", "46095.41666666666"], "date"))
    assert "'days' for a spreadsheet's" in refusal(name, time="date")
    assert read(name, time="date", time_format="days").times == [NOON, NOON - 7200]


def test_a_packed_date_with_milliseconds_is_no_epoch_time(write):
    assert "--time-format" in refusal(write(column_of(["20260314123000123"], "date")), time="date")


def test_dates_with_an_hour_packed_into_a_number(write):
    name = write(column_of(["2026031412", "2026031410"], "date"))
    assert "--time-format '%Y%m%d%H'" in refusal(name, time="date")
    assert read(name, time="date", time_format="%Y%m%d%H").times == [NOON, NOON - 7200]
