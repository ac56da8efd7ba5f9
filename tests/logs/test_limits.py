"""A table past the limit on columns is refused, and a long field is no such table."""

import json

import pyarrow as pa
import pytest

import streameval as se
from streameval.logs.formats import limits

NAMES = ["label", "score", *map(str, range(limits.MAX_COLUMNS))]


@pytest.mark.parametrize(
    "text",
    [",".join(NAMES), "A title\n" + "\t".join(NAMES), json.dumps(dict.fromkeys(NAMES, 1))],
    ids=["csv", "title", "json"],
)
def test_too_many_columns_are_refused(tmp_path, text):
    (log := tmp_path / "wide").write_text(text + "\n")
    with pytest.raises(se.InputError, match="limit of 100,000"):
        se.replay_log(log)


def test_a_typed_table_has_the_same_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_COLUMNS", 2)
    with pytest.raises(se.InputError, match="more columns"):
        se.replay_log(pa.table({"label": [1], "score": [0.9], "site": ["a"]}))


@pytest.mark.parametrize("row", ['1,0.9,"{}"', "1\t0.9\t{}"])
def test_the_commas_of_one_field_are_no_columns(tmp_path, row):
    header = row[1].join(["label", "score", "vector"])
    (log := tmp_path / "long").write_text(f"{header}\n{row.format(','.join(NAMES))}\n")
    assert se.replay_log(log).report().n == 1
