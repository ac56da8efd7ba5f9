"""Cutting files into parts, without a cluster: the parts must hold the rows of the whole."""

import csv
import gzip
import io
import json
import random
from functools import partial

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from streameval.logs import LogReader, LogSettings
from streameval.logs.formats import blocks
from streameval.logs.parts import split
from streameval.logs.sources.files import expand

SKIPPING = LogSettings(on_error="skip")


def parts_of(path, size):
    return list(split(expand(path), SKIPPING, size, partial))


def contents(sources):
    """The line and score of each row, the rejections and the warnings."""
    reader = LogReader(sources, SKIPPING)
    batches = list(reader)
    rows = [row for batch in batches for row in zip(batch.lines, batch.scores, strict=True)]
    return rows, [each for batch in batches for each in batch.rejected], reader.warnings


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_quoted_line_that_looks_like_a_row_is_never_a_cut(tmp_path, ending, encoding):
    text, expected = io.StringIO(newline=""), []
    writer = csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["label", "score", "note"])
    for row in range(40):
        expected.append((text.getvalue().count(ending) + 1, row / 64))
        writer.writerow([row % 2, row / 64, f"é{ending}1,0.99,x" * (row % 9) + '"'])
    (path := tmp_path / "log.csv").write_bytes(text.getvalue().encode(encoding))
    for size in (37, 301):
        parts = parts_of(path, size)
        assert len(parts) > 5
        assert contents(parts)[:2] == (expected, [])


@pytest.mark.parametrize("seed", range(12))
def test_stray_quotes_mean_the_same_in_parts(tmp_path, seed):
    rng = random.Random(seed)
    notes = ["a", "b", '"open', 'shut"', '"x""y"', '5" disk', '"', '"p\nq"', "a,b", "a\n", "a\n# c"]
    lines = [f"{row % 2},{row / 100},{rng.choice(notes)}" for row in range(60)]
    (path := tmp_path / "log.csv").write_text("title\nlabel,score,note\n" + "\n".join(lines))
    parts = parts_of(path, rng.randrange(20, 150))
    assert len(parts) > 1
    assert contents(parts) == contents(path)


def test_a_log_may_end_with_the_quote_of_a_field_that_spans_lines(tmp_path):
    (path := tmp_path / "log.csv").write_text('label,score,note\n0,0.25,a\n1,0.5,"b\nc"')
    assert contents(path)[0] == contents(parts_of(path, 5))[0] == [(2, 0.25), (3, 0.5)]


def test_json_lines_keep_their_numbers(tmp_path):
    lines = [json.dumps({"label": row % 2, "score": row / 64}) for row in range(50)]
    lines[41] = '{"label": 1, "sco'
    (path := tmp_path / "log.jsonl").write_text("\n".join(lines))
    parts = parts_of(path, 200)
    rows, rejected, _ = contents(parts)
    assert len(parts) > 5
    assert rows == [(row + 1, row / 64) for row in range(50) if row != 41]
    assert [each.line for each in rejected] == [42]


def test_row_groups_keep_their_rows_and_the_decimal_mark_of_the_first(tmp_path):
    scores = ["0,5"] * 10 + ["0,125"] * 10 + ["1,250"] * 30
    table = pa.table({"label": [0, 1] * 25, "score": scores})
    parquet.write_table(table, path := tmp_path / "log.parquet", row_group_size=10)
    parts = parts_of(path, 1)
    assert len(parts) == 5
    assert contents(parts)[0] == list(enumerate([0.5] * 10 + [0.125] * 10 + [1.25] * 30, 1))


def test_what_cannot_be_cut_stays_whole(tmp_path):
    records = [{"label": row % 2, "score": row / 64} for row in range(50)]
    text = "label,score\n" + "".join(f"{each['label']},{each['score']}\n" for each in records)
    (tmp_path / "a.csv").write_bytes(text.encode("utf-16"))
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "c.json").write_text("[\n" + ",\n".join(map(json.dumps, records)) + "\n]")
    feather.write_feather(pa.Table.from_pylist(records), tmp_path / "d.arrow")
    (tmp_path / "e.csv").write_text("no,columns\n" * 100)
    (tmp_path / "f.parquet").write_bytes(b"PAR1" + bytes(500))
    assert [source.part for source in parts_of(tmp_path, 30)] == [None] * 6


def test_the_rest_stays_whole_after_a_record_that_is_too_long(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_RECORD", 100)
    monkeypatch.setattr("streameval.logs.parts._SURVEY_BYTES", 50)
    start = "label,score,note\n" + "1,0.5,a\n" * 100
    (path := tmp_path / "log.csv").write_text(start + "1,0.5," + "a" * 900 + "\n0,0.1,b\n" * 200)
    last = parts_of(path, 400)[-1].part
    assert (last.start, last.stop, last.line) == (len(start), path.stat().st_size, 102)
