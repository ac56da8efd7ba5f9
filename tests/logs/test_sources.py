import bz2
import csv
import gzip
import io
import lzma
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from streameval.logs import LogReader
from streameval.pipeline.outputs import Outputs
from tests.logs.helpers import read, refusal

TEXT = b"label,score\n" + b"".join(b"%d,0.%d\n" % (row % 2, row) for row in range(2000))
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
COLUMNS = {
    "id": [2**53 + 1, 2, 3],
    "time": [datetime(1970, 1, 1, 0, 0, second, tzinfo=UTC) for second in (1, 2, 3)],
    "shop": ["NA", None, "b"],
    "label": [1.0, None, 0.0],
    "score": [0.75, 0.5, 0.25],
}
EVERY_ROLE = {"id": "id", "time": "time", "by": "shop"}


def assert_holds_columns(log):
    assert (log.ids, log.times) == (["9007199254740993", "2", "3"], [1, 2, 3])
    assert (log.labels, log.scores) == ([True, None, False], [0.75, 0.5, 0.25])
    assert log.segment("shop") == ["NA", None, "b"]


def stored(table, write_table=parquet.write_table, **options):
    sink = io.BytesIO()
    write_table(pa.table(table), sink, **options)
    return sink.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    sink = io.BytesIO()
    book.save(sink)
    return sink.getvalue()


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_archives(write, pack):
    packed = pack(TEXT[:999]) + pack(TEXT[999:])
    log = read(write(packed, "log.bin"), 4096)
    assert log.scores == [float(f"0.{row}") for row in range(2000)]
    assert log.bytes_done == log.bytes_total == len(packed)
    assert "cut short" in refusal(write(packed[:-9]), on_error="skip")


@pytest.mark.parametrize(
    "content",
    [
        stored(COLUMNS, row_group_size=2),
        gzip.compress(stored(COLUMNS)),
        stored(COLUMNS, feather.write_feather),
    ],
    ids=["parquet", "packed parquet", "arrow"],
)
@pytest.mark.parametrize("block_size", [1, 1 << 20])
def test_typed_files(write, content, block_size):
    log = read(write(content, "odd.csv"), block_size, **EVERY_ROLE)
    assert_holds_columns(log)
    assert log.bytes_done == len(content)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_data_frames(frame):
    log = read(frame(COLUMNS), 64, **EVERY_ROLE)
    assert_holds_columns(log)
    assert log.bytes_total is None


def test_categories_that_no_row_has_are_dropped():
    shops = pd.Categorical(["b", None], ["a", "b"])
    frames = [pd.DataFrame({"y": [1, 0], "score": [1, 0], "shop": shops})]
    frames.append(pl.from_pandas(frames[0]))
    for batch in read(frames, by="shop").batches:
        assert batch.segments["shop"].names == ["b", None]


def test_a_pandas_column_of_mixed_types():
    frame = pd.DataFrame({"y": [1, "no", None], "score": [0.5, "25%", 1], "x": [{}, 1, "a"]})
    log = read(frame)
    assert (log.labels, log.scores) == ([True, False, None], [0.5, 0.25, 1])


def test_other_arrow_types(write):
    table = {
        "label": [True, None],
        "out": [{"p": Decimal("0.5")}, {"p": Decimal("0.25")}],
        "date": [date(1970, 1, 2), date(1970, 1, 3)],
        "id": [b"\xff\x00", b"\xff\x01"],
    }
    log = read(write(stored(table)), score="out.p", time="date", id="id")
    assert (log.labels, log.scores, log.times) == ([True, None], [0.5, 0.25], [86400, 172800])
    assert log.ids == ["ff00", "ff01"]


@pytest.mark.parametrize(
    "scores",
    [
        pa.array([[0.25, 0.75], None]),
        pa.array([[0.25, 0.75], None], pa.list_(pa.float32(), 2)),
        pa.array([{"0": 0.25, "1": 0.75}, None]),
        pa.array([{"1": 0.75, "0": 0.25}, None], pa.map_(pa.string(), pa.float64())),
    ],
    ids=lambda array: str(array.type),
)
def test_typed_scores_for_several_classes(scores):
    log = read(pa.table({"label": [1, 0], "score": scores}), task="multiclass", on_error="skip")
    assert (log.labels, log.scores) == (["1"], [[0.25, 0.75]])


def test_a_bad_row_of_a_table_is_named_by_its_number(write):
    name = write(stored({"y": [1, 0, 1], "score": [0.1, 0.2, None]}, row_group_size=2), "a.parquet")
    assert refusal(name).startswith("a.parquet, row 3, column 'score': a blank is no score")


def test_ids_stored_as_floats_must_be_exact():
    table = pa.table({"id": [7.0, 2.0**60, 1.5, None], "y": [1] * 4, "score": [0.5] * 4})
    assert read(table, id="id", on_error="skip").ids == ["7"]


def test_a_table_without_rows(write):
    assert read(write(stored(pa.table(COLUMNS).slice(0, 0))), **EVERY_ROLE).rows_read == 0


def test_xlsx(write):
    rows = [
        ["March"],
        [],
        ["id", "Label", "Score", "Date", "note"],
        [123456789012345, True, 0.75, datetime(1970, 1, 2), "two\nlines"],
        ["007", 0, "25%", datetime(1970, 1, 3)],
        [1.5e20, 0, 0.5, datetime(1970, 1, 3)],
    ]
    name = write(workbook(notes=[["see next"]], data=rows), "a.xlsx")
    log = read(name, id="id", time="date", on_error="skip")
    assert (log.ids, log.labels) == (["123456789012345", "007"], [True, False])
    assert (log.scores, log.times) == ([0.75, 0.25], [86400, 172800])
    assert str(log.rejected[0]).startswith("a.xlsx, row 6, column 'id'")
    assert log.warnings == ["a.xlsx: only the sheet 'data' has the wanted columns"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (stored(COLUMNS)[:-20], "cut short"),
        (workbook(data=[["label", "score"]])[:-200], "not an xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "save it as xlsx"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a format"),
        ("label,score\n".encode("utf-16")[:-1], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_read(write, content, cause):
    assert cause in refusal(write(content))


def test_folders_globs_and_urls(write):
    write("label,score\n1,0.3\n", "logs/part-10.csv")
    write('{"y": 0, "score": 0.2}\n', "logs/part-2.jsonl")
    write(stored({"label": [1], "score": [0.1]}), "logs/day=1/part-1.parquet")
    for other in ("logs/_SUCCESS", "logs/.part-2.csv", "logs/README.md"):
        write("x", other)
    assert read(Path("logs")).scores == [0.1, 0.2, 0.3]
    assert read(Path("logs").resolve().as_uri()).scores == [0.1, 0.2, 0.3]
    log = read(["logs/part-*", "logs/**/*.parquet"])
    assert log.scores == [0.2, 0.3, 0.1]
    assert "'label', unlike in the first log" in log.warnings[0]
    assert refusal("logs/*.tsv") == "logs/*.tsv: no such file"


def test_an_empty_file_among_others_gets_a_warning(write):
    log = read([write("", "b.csv"), write(TEXT)])
    assert (log.rows_read, log.warnings) == (2000, ["b.csv is empty"])


def test_the_first_fault_in_log_order_is_reported(write):
    assert "a.csv, line 2" in refusal([write("label,score\n1,x\n"), write("a,b\n", "b.csv")])


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT), stored(pl.read_csv(TEXT))])
def test_standard_input(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read("-", 1000).rows_read == 2000


def test_a_slow_pipe_yields_what_has_arrived(monkeypatch):
    outlet, inlet = os.pipe()
    with (
        ThreadPoolExecutor(1) as pool,
        os.fdopen(outlet) as stdin,
        os.fdopen(inlet, "wb", 0) as feed,
    ):
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = iter(LogReader("-"))
        for piece, scores in [(b"label,score\n1,0.9\n0,0.", [0.9]), (b"25\n", [0.25])]:
            feed.write(piece)
            arrival = pool.submit(next, batches)
            try:
                assert arrival.result(timeout=30).scores.tolist() == scores
            except TimeoutError:
                feed.close()
                raise


def test_reading_does_not_import_pandas(write):
    rows = 'id,time,shop,y,score\na,2026-03-14,x,1,"0,5"\n\nb,bad,x,1,x\nc,1700000007,,,1%\n'
    lines = '{"id": 1, "time": 1700000005, "shop": 1, "y": 1, "score": 1}\n{"score": "x"}\n'
    names = [write(rows), write(lines, "b.jsonl"), write(stored(COLUMNS), "c.parquet")]
    program = (
        "import sys; from streameval.logs import *;"
        "settings = LogSettings(id='id', time='time', by=('shop',), on_error='skip');"
        f"print(sum(map(len, LogReader({names}, settings))), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "6 False\n"


def test_rejected_rows_are_safe_in_a_spreadsheet(write):
    log = read(write("label,score\n1,=1+1\n@x,\x1b[2J\n"), on_error="skip")
    with Outputs(rejects="rejects.csv").keeping_rejects() as keep:
        keep(log.rejected)
    rows = list(csv.DictReader(Path("rejects.csv").read_text().splitlines()))
    assert [(row["line"], row["value"], row["raw"]) for row in rows] == [
        ("2", "'=1+1", "1,=1+1"),
        ("3", "'@x", r"'@x,\x1b[2J"),
    ]


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"y": [1, 0], "score": [0.5, 0.2]}).rename_axis("id")
    assert read(frame, id="id").ids == ["0", "1"]


def test_uuids_are_spelled_as_in_a_text_log():
    ids = pa.array([bytes(15) + b"\x05"], pa.uuid())
    log = read(pa.table({"id": ids, "y": [1], "score": [0.5]}), id="id")
    assert log.ids == ["00000000-0000-0000-0000-000000000005"]


@pytest.mark.parametrize("source", [pd.Series([1]), {"y": [1]}, 7])
def test_what_is_no_table_is_refused(source):
    assert "table" in refusal(source) or "a path or a data frame" in refusal(source)


def test_a_folder_gives_rotated_logs_too(write):
    for suffix in ("csv", "csv-20260101", "csv.2026-01-02_12.gz", "parquet.gzip", "jsonl.zstd"):
        write("label,score\n1,0.5\n", f"logs/a.{suffix}")
    assert read("logs").rows_read == 5


def test_a_file_given_twice_is_refused(write):
    assert "would count twice" in refusal([write(TEXT), "*.csv"])


def test_an_open_file_is_not_taken_for_a_list_of_paths():
    assert "a path or a data frame" in refusal(io.StringIO("label,score\n"))


def test_an_arrow_stream(write):
    sink, table = io.BytesIO(), pa.table(COLUMNS)
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write(table)
    assert_holds_columns(read(write(sink.getvalue()), **EVERY_ROLE))
    assert "cut short" in refusal(write(sink.getvalue()[:-20]))


def test_an_odd_pandas_column_leaves_the_others_alone():
    scores = [0.5 + 1e-12, 0.5 - 1e-12]
    frame = pd.DataFrame({"y": [0, 1], "score": [pd.Series(scores).to_numpy()] * 2})
    frame = frame.assign(mixed=[1, "a"], sparse=pd.arrays.SparseArray([0, 1]))
    assert read(frame, task="multiclass").scores == [scores, scores]


def test_pandas_periods_and_intervals_are_read_as_they_print():
    frame = pd.DataFrame({"y": [1, 0], "score": [0.5, 0.75]})
    frame["day"] = pd.period_range("1970-01-02", periods=2, freq="D")
    frame["band"] = pd.cut(frame.score, [0, 0.5])
    log = read(frame, time="day", by="day,band")
    assert log.times == [86400, 172800]
    assert log.segment("day") == ["1970-01-02", "1970-01-03"]
    assert log.segment("band") == ["(0.0, 0.5]", None]


@pytest.mark.parametrize("value", [pd.Period("2026-01-01"), pd.Timedelta(days=1)])
def test_counts_of_time_are_not_taken_for_epoch_times(write, value):
    name = write(pd.DataFrame({"y": [1], "score": [0.5], "at": [value]}).to_parquet())
    assert "not times" in refusal(name, time="at")


def test_a_cell_that_starts_like_a_comment_does_not_hide_its_row(write):
    frame = pd.DataFrame({"text": ["# a", "# note"], "y": [1, None], "score": [0.5, None]})
    frame.to_excel(write(b"", "a.xlsx"), index=False)
    log = read("a.xlsx")
    assert (log.scores, log.warnings) == ([0.5], [])
