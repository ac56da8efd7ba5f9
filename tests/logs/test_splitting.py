"""The compiled engine's loops over text, beside Arrow's parser and Python's own types."""

import random
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from streameval.accumulators.engine import COMPILED
from streameval.logs.formats.blocks import BlockCutter
from streameval.logs.formats.splitting import split_columns

if not COMPILED:
    pytest.skip("the pure engine has only Arrow's parser", allow_module_level=True)

from streameval.accumulators.compiled import core

KINDS = [pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string())]
ODD = ' - . -0 5. .5 +1 1e3 1.2.3 nan 0x1 1,5 ; é "1"'.encode().split(b" ")
ODD += [b" 1", b"\xff", b"\0", b"\r", b"\n", b"\xef\xbb\xbf1", b"9" * 16, b"0." + b"3" * 15]
ODD += [b'"', b'""', b'"""', b'""""', b'"1', b'1"', b'"1;2"', b'";"', b'"a""b"', b'"1" ', b' "1"']
ODD += [b'"\r"', b'"\r', b'"1"\r', b'"\n"', b'"1"2', b'"a"b"']


def random_cell(rng, kind, decimal):
    if kind != pa.float64():
        return rng.choice([b"", b"a", b"x" * rng.randrange(70), b"%d" % rng.randrange(30)])
    number = f"{rng.uniform(-1, 1) * 10 ** rng.randrange(5):.{rng.randrange(12)}f}"
    return number.replace(".", decimal).encode()


def arrows_columns(data, width, types, decimal):
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, column_names=list(map(str, range(width)))),
        csv.ParseOptions(delimiter=";"),
        csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=[], decimal_point=decimal
        ),
    )
    return table.to_pydict()


def test_a_block_is_read_as_arrow_reads_it_or_left_to_arrow():
    rng, odd_but_read = random.Random(0), 0
    for _ in range(3000):
        width, decimal, ending = rng.randint(1, 4), rng.choice("..,"), rng.choice([b"\n", b"\r\n"])
        kinds = rng.sample([pa.float64(), *rng.choices(KINDS, k=width - 1)], width)
        rows = [[random_cell(rng, k, decimal) for k in kinds] for _ in range(rng.randint(1, 12))]
        quoted = rng.choice([0, 0, 0.5, 1])
        rows = [[b'"%b"' % cell if rng.random() < quoted else cell for cell in row] for row in rows]
        for _ in range(is_odd := rng.choice([0, 1, 1, 2])):
            rng.choice(rows)[rng.randrange(width)] = rng.choice(ODD)
        block = BlockCutter("log", None).feed(b"".join(b";".join(row) + ending for row in rows))
        types = {str(at): kind for at, kind in enumerate(kinds)}
        if (columns := split_columns(block, ";", width, types, decimal)) is None:
            assert is_odd
            continue
        odd_but_read += bool(is_odd)
        found = {name: column.to_pylist() for name, column in columns.items()}
        assert repr(found) == repr(arrows_columns(block.data, width, types, decimal))
        assert [column.type for column in columns.values()] == kinds
    assert odd_but_read > 400


@pytest.mark.parametrize("data", [b"1;2;3\n4\n", b"1\n2;3;4\n", b";" * 500 + b"\n\n", b"1;2\n3;4"])
def test_ragged_rows_are_noticed_even_if_they_add_up(data):
    assert core.field_edges(data, ord(";"), 2, 2) is None


@pytest.mark.parametrize("count", [0, 1, 17, 5000])
def test_equal_pieces_get_equal_numbers(count):
    rng = random.Random(count)
    stems = [b"", b"\0", b"\0" * 8, b"a" * 7, b"a" * 16]
    pieces = [
        rng.choice(stems) + b"%d" % rng.randrange(900) * rng.randrange(3) for _ in range(count)
    ]
    edges = np.cumsum([0, *map(len, pieces)])
    numbers, firsts = core.numbered_pieces(b"".join(pieces), edges[:-1], edges[1:])
    expected = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    assert numbers.tolist() == [expected[piece] for piece in pieces]
    assert [pieces[first] for first in firsts] == list(expected)


@pytest.mark.parametrize(("starts", "stops"), [([-1], [1]), ([2], [1]), ([0], [4]), ([0, 1], [1])])
def test_pieces_outside_the_text_are_refused(starts, stops):
    with pytest.raises(ValueError, match="within the text"):
        core.joined_pieces(b"abc", np.array(starts), np.array(stops))


def test_lines_are_counted_as_python_splits_them():
    rng = random.Random(0)
    texts = [bytes(rng.choices(b"a\r\n", k=rng.randrange(700))) for _ in range(300)]
    for text in [b"", b"\r\n", b"\n" * 999, *texts]:
        assert core.line_count(text) == len(text.splitlines())


def test_quotes_are_simple_where_a_pattern_says_so():
    rng, simple = random.Random(0), re.compile(rb'(?:[^"]|(?<![^;"\r\n])"[^"\r\n]*")*')
    texts = [bytes(rng.choices(b'a!;;""\r\n', k=rng.randrange(9))) for _ in range(5000)]
    for text in texts:
        assert core.quotes_are_simple(text, ord(";")) == bool(simple.fullmatch(text))


def iso_seconds(*texts):
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    return core.iso_seconds("".join(texts).encode(), offsets)


def test_iso_times_are_read_as_python_reads_them_or_left_to_arrow():
    rng, odd_but_read = random.Random(0), 0

    def expected(text):
        since = datetime.fromisoformat(text).replace(tzinfo=UTC) - datetime.fromtimestamp(0, UTC)
        return pytest.approx(since.total_seconds(), rel=3e-16)

    for _ in range(4000):
        moment = datetime(1, 1, 1) + timedelta(seconds=rng.uniform(0, 3.15e11))
        text = moment.isoformat(rng.choice("T "), "microseconds")
        text = text[: rng.choice([19, 21, 22, 25, 26])] + rng.choice(["", "Z"])
        assert iso_seconds(text, text).tolist() == [expected(text)] * 2
        at = rng.randrange(len(text))
        odd = text[:at] + rng.choice([*"0123369-:.+Z/", "", "00"]) + text[at + 1 :]
        if (found := iso_seconds(text, odd)) is not None:
            odd_but_read += 1
            assert found[1] == expected(odd)
    assert odd_but_read > 400
    for day in ("2000-02-29", "2024-02-29", "2024-12-31", "1900-03-01"):
        assert iso_seconds(f"{day} 00:00:00")[0] == expected(day)
    for day in ("1900-02-29", "2023-02-29", "2024-04-31", "0000-01-01"):
        assert iso_seconds(f"{day} 00:00:00") is None
