"""What is read a column or a block at a time agrees with reading it a piece at a time."""

import csv
import io
import json
import math
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streameval.errors import InputError
from streameval.logs.formats import jsonarray, quotes
from streameval.logs.values.clocks import read_times
from streameval.logs.values.times import TimeStyle
from tests.logs.helpers import read

PATTERNS = [
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y %H:%M:%S,%f",
    "%d/%b/%Y:%H:%M:%S %z",
    "%Y%m%d%H%M%S",
    "%a %b %d %H:%M:%S %Y",
    "%Y年%m月%d日 %H時%M分",
]


def spoiled_times(pattern, rng):
    start = datetime(2024, 2, 28, 20, tzinfo=timezone(timedelta(hours=-5)))
    texts = [(start + timedelta(seconds=rng.random() * 1e5)).strftime(pattern) for _ in range(500)]
    for row in rng.sample(range(len(texts)), 60):
        at = rng.randrange(len(texts[row]))
        texts[row] = texts[row][:at] + rng.choice(["", "2", "6", "9", " "]) + texts[row][at + 1 :]
    return [*texts, "", None]


def strptime(text, pattern):
    try:
        moment = datetime.strptime(text.strip(), pattern)
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@pytest.mark.parametrize("pattern", PATTERNS)
def test_times_in_a_pattern_are_those_of_strptime(pattern):
    texts = spoiled_times(pattern, random.Random(0))
    expected = [strptime(text or "", pattern) for text in texts]
    np.testing.assert_array_equal(TimeStyle(pattern).read(pa.array(texts)), expected)


@pytest.mark.parametrize("pattern", PATTERNS[:4])
def test_times_without_a_pattern_are_the_same_alone(pattern):
    texts, style = spoiled_times(pattern, random.Random(1)), TimeStyle(day_first=True)
    few = [style.read(pa.array(texts[at : at + 50], pa.string())) for at in range(0, 502, 50)]
    np.testing.assert_array_equal(style.read(pa.array(texts)), np.concatenate(few))


def test_the_times_of_one_day_are_not_read_one_by_one():
    texts = [f"14.03.2026 {at // 60:02}h{at % 60:02}" for at in range(1440)]
    asked = []

    def read_one(text):
        asked.append(text)
        return strptime(text, "%d.%m.%Y %Hh%M")

    assert np.diff(read_times(pa.array(texts), read_one)).tolist() == [60] * 1439
    assert len(asked) < 50


def outline(found, data):
    ends = [at for at, byte in enumerate(data[: found.settled]) if byte in b"\r\n"]
    quoted = np.searchsorted(found.edges, ends, side="right") % 2
    return found.settled, quoted.tolist(), list(found.unclosed)


@pytest.mark.parametrize("final", [True, False])
def test_quotes_are_the_same_all_at_once_and_one_by_one(final):
    rng, tidy = random.Random(0), 0
    for _ in range(600):
        text = io.StringIO()
        fields = ["".join(rng.choices('abc ,"\n\r', k=rng.randrange(9))) for _ in range(30)]
        csv.writer(text).writerows([fields[:15], fields[15:]])
        data = bytearray(text.getvalue().encode())
        data[rng.randrange(len(data))] = rng.choice(b'a ,"\n')
        data = bytes(data[: rng.randrange(len(data))]) + b"\n"
        tidy += quotes.are_tidy(data, ",")
        found = quotes.scan_quotes(data, ",", 1000, final=final)
        assert outline(found, data) == outline(quotes._one_by_one(data, ",", 1000, final), data)
    assert 100 < tidy < 500


@pytest.mark.parametrize("indent", [None, 1])
def test_json_in_a_cell_is_not_taken_for_padding(write, indent):
    cell = json.dumps({"tags": ["a", "b"], "of": "c"}, indent=indent, separators=(", ", ": "))
    text = io.StringIO()
    csv.writer(text).writerows([["id", "label", "score"], [cell, 1, 0.5], [cell + "2", 0, 0.25]])
    log = read(write(text.getvalue()), id="id")
    assert (log.ids, log.scores) == ([cell, cell + "2"], [0.5, 0.25])


HEADER = "time,label,score,weight\n"
LATER_ROWS = {
    "alike": "2026-03-14T10:00:00Z,1,0.5,2\n2026-03-14T11:00:00Z,0,0.25,1\n",
    "decimal commas": '2026-03-14T10:00:00Z,1,"0,5","1.000"\n',
    "no proof of a point": '2026-03-14T10:00:00Z,1,1,1.000\n2026-03-14T10:00:00Z,1,0,"1,000"\n',
    "day first": "01/02/2026 10:00,1,0.5,1\n14/03/2026 10:00,1,0.5,1\n",
    "day or month first": "01/02/2026 10:00,1,0.5,1\n",
    "dates and hours": "2026031412,1,0.5,1\n",
    "an unnamed column": "2026-03-14T10:00:00Z,1,0.5,2,\n" * 2,
    "padding": '2026-03-14T10:00:00Z, "1", 0.5, 2\n',
    "bad rows": "2026-03-14T10:00:00Z,1,0.5,2\n,1,0.5,2\n2026-03-14T10:00:00Z,1,inf,2\n",
    "no last line end": "2026-03-14T10:00:00Z,1,0.5,2",
    "no rows": "",
}


def outcome(paths, **settings):
    try:
        batch = read(paths, on_error="skip", **settings).batches[-1]
    except InputError as error:
        return str(error)
    columns = [batch.lines, batch.times, batch.scores, batch.labels, *batch.numbers.values()]
    return [each.tobytes() for each in columns if each is not None], batch.rejected, batch.warnings


@pytest.mark.parametrize("rows", LATER_ROWS.values(), ids=LATER_ROWS)
@pytest.mark.parametrize("need_time", ["required", "incidental"])
def test_a_log_is_read_the_same_after_another_with_its_header(tmp_path, rows, need_time):
    (first := tmp_path / "first.csv").write_text(HEADER + LATER_ROWS["alike"])
    (later := tmp_path / "later.csv").write_text(HEADER + rows)
    settings = {"weight": "weight", "need_time": need_time}
    assert outcome([first, later], **settings) == outcome(later, **settings)


def cut_array(data):
    cutter = jsonarray.JsonArrayCutter("a")
    try:
        blocks = [cutter.feed(data[:300]), cutter.feed(data[300:]), cutter.finish()]
    except InputError as error:
        return str(error)
    return [(block.data, block.record_lines.tolist()) for block in blocks if block]


def test_a_json_array_is_cut_the_same_all_at_once_and_one_by_one(monkeypatch):
    rng, logs = random.Random(0), []
    values = [1, -math.inf, math.nan, None, "}, {", '\\"', "\\", "Info", [{"a": []}], "é"]
    for _ in range(300):
        records = [{"a": rng.choice(values[2:]), "b": rng.random()} for _ in range(12)]
        records[rng.randrange(12)]["c"] = rng.choice(values)
        text = json.dumps(records, indent=rng.choice([None, 1]), ensure_ascii=False)
        at = rng.randrange(len(text))
        logs.append((text[:at] + rng.choice(["", *'",{}]\r-']) + text[at:]).encode())
    found = list(map(cut_array, logs))
    monkeypatch.setattr(jsonarray, "_leading_objects", lambda _: None)
    assert found == list(map(cut_array, logs))
    assert 50 < sum(isinstance(each, str) for each in found) < 250


@pytest.mark.parametrize("again", ["id,label", '"id","label"', "ID, Label"])
def test_a_repeated_header_is_no_row_where_no_column_has_numbers(write, again):
    log = read(
        write(f"id,label\na,cat\n{again}\nb,dog\n"), holds="labels", task="multiclass", id="id"
    )
    assert (log.ids, log.lines) == (["a", "b"], [2, 4])


def test_a_frames_objects_are_read_where_they_are_named():
    frame = pd.DataFrame({"label": [1] * 1001, "score": 0.5})
    frame["note"] = pd.Series(["a"] * 1001, dtype=object)
    frame["meta"] = [{"shop": "x"}] * 1000 + [{"shop": "y", "late": "z"}]
    assert read(frame, by="note").segment("note")[-1] == "a"
    assert read(frame, by="meta.shop").segment("meta.shop")[-1] == "y"
    assert read(frame, by="meta.late").segment("meta.late")[-2:] == [None, "z"]
