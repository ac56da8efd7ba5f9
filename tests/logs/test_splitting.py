"""Lines, rows and ISO times, beside Python's own reading of the same text."""

import math
import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from streameval.logs.formats.blocks import BlockCutter
from streameval.logs.values.times import TimeStyle
from tests.logs.helpers import read


@pytest.mark.parametrize("ragged", ["1;.2;3\n0\n", "1\n0;.3;4\n"])
def test_ragged_rows_are_noticed_even_if_they_add_up(write, ragged):
    log = read(write("label;score\n" + "1;.5\n" * 9 + ragged), on_error="skip")
    assert [row.line for row in log.rejected] == [11, 12]


def test_lines_are_counted_as_python_splits_them():
    rng = random.Random(0)
    texts = [bytes(rng.choices(b"a\r\n", k=rng.randrange(700))) for _ in range(300)]
    for text in [b"", b"\r\n", b"\n" * 999, *texts]:
        cutter = BlockCutter("log", None)
        blocks = filter(None, [cutter.feed(text), cutter.finish()])
        assert sum(block.line_count for block in blocks) == len(text.splitlines())


def iso_seconds(*texts):
    return TimeStyle().read(pa.array(texts)).tolist()


def test_iso_times_are_read_as_python_reads_them():
    def expected(text):
        since = datetime.fromisoformat(text).replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)
        return pytest.approx(since.total_seconds(), rel=3e-16)

    rng = random.Random(0)
    for _ in range(2000):
        moment = datetime(1, 1, 1) + timedelta(seconds=rng.uniform(0, 3.15e11))
        text = moment.isoformat(rng.choice("T "), "microseconds")
        text = text[: rng.choice([19, 21, 22, 25, 26])] + rng.choice(["", "Z"])
        assert iso_seconds(text, text) == [expected(text)] * 2
    for day in ("2000-02-29", "2024-02-29", "2024-12-31", "1900-03-01"):
        assert iso_seconds(f"{day} 00:00:00") == [expected(day)]
    for day in ("1900-02-29", "2023-02-29", "2024-04-31", "0000-01-01"):
        assert math.isnan(iso_seconds(f"{day} 00:00:00")[0])
