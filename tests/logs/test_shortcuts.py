"""What is read a column or a block at a time agrees with reading it a piece at a time."""

import csv
import io
import json
import math
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from streameval.logs.formats import quotes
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
