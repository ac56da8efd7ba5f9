"""A report as a data frame, and a data frame as a log."""

import io
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from sklearn.metrics import recall_score

import streameval as se
from streameval.reports import spreadsheet
from tests.reports.samples import frame


def test_the_rows_are_those_of_a_group_by():
    log = frame().assign(time=lambda log: log.time.dt.tz_convert("Europe/Berlin"))
    table = se.replay_log(log, by="tier", every="1w", tz="Europe/Berlin").to_pandas()
    week = log.time.dt.tz_localize(None).dt.to_period("W").dt.start_time
    log["start"] = week.dt.tz_localize("Europe/Berlin")
    groups = log.groupby(["start", "tier"])
    rows = table.dropna(subset=["start", "tier"]).set_index(["start", "tier"])
    assert list(rows.index) == list(groups.groups)
    assert str(table.start.dt.tz) == str(table.end.dt.tz) == "Europe/Berlin"
    for key, group in groups:
        row, flags = rows.loc[key], group.score > 0.5
        assert row["n"] == len(group)
        assert row["recall"] == pytest.approx(recall_score(group.label, flags))
        test = binomtest(int(flags[group.label].sum()), int(group.label.sum()))
        wilson = test.proportion_ci(method="wilson")
        assert (row["recall.low"], row["recall.high"]) == pytest.approx(tuple(wilson))


def test_the_csv_has_the_same_rows_and_every_interval():
    log = frame().assign(other=lambda log: log.score**2)
    report = se.replay_log(log, by="shop", every="2w", choose="f1", challenger="other").report()
    text = io.StringIO(spreadsheet.render(report))
    table = report.to_pandas()
    pd.testing.assert_frame_equal(
        table, pd.read_csv(text, parse_dates=["start", "end"]), check_dtype=False
    )
    for key, interval in report.intervals.items():
        assert (table[f"{key}.low"][0], table[f"{key}.high"][0]) == interval
    assert "ks.low" not in table
    assert (table.n.dtype, table.tp.dtype, table.recall.dtype) == ("int64", "int64", "float64")


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([9, 10, 2**60 + 1], "Int64"),
        ([False, True], "boolean"),
        ([0.5, 2.0], "float64"),
        (["007", "12"], pd.Series(["text"]).dtype),
        (pd.Categorical([9, 10]), "Int64"),
        ([date(2026, 1, 1), date(2026, 1, 2)], "object"),
        (pd.date_range("2026-01-01", periods=2, tz="Asia/Tokyo", unit="us"), "M8[us, Asia/Tokyo]"),
    ],
    ids=str,
)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_segments_keep_the_type_of_their_column(values, dtype, library):
    log = pd.DataFrame({"Part": values, "label": 1, "score": 0.7}).iloc[::-1]
    result = se.replay_log(library(log), by="part")
    column = result.to_pandas()["part"]
    assert column.dtype == str(dtype).replace("M8", "datetime64")
    assert column[1:].tolist() == list(values)
    assert all(type(one["segment"]["part"]) is str for one in result.report().to_dict()["segments"])


def test_bins_are_in_the_order_of_their_values():
    bins = pd.cut(np.arange(1, 200), [0, 5, 10, 100, 200])
    log = frame(len(bins)).assign(amount=bins)
    column, names = se.replay_log(log, by="amount").to_pandas().amount[1:], bins.categories
    assert column.tolist() == column.sort_values().tolist() == list(map(str, names))


@pytest.mark.parametrize("is_polars", [False, True])
def test_an_ordered_categorical_keeps_its_order(is_polars):
    order = ["low", "mid", "unused", "high"]
    risk = pd.Categorical(["high", None, "low", "mid"] * 50, order, ordered=True)
    log = frame(200).assign(risk=risk, loose=risk.as_unordered())
    if is_polars:
        log = pl.from_pandas(log).with_columns(pl.col("risk").cast(pl.String).cast(pl.Enum(order)))
    result = se.replay_log(log, by="risk", every=100)
    report = result.report().to_dict()
    for part in (report, *report["periods"]):
        assert [one["segment"]["risk"] for one in part["segments"]] == ["low", "mid", "high", None]
    assert [line.name for line in result.plot.over_time("n").data][1:4] == ["low", "mid", "high"]
    assert result.to_pandas().risk.dtype == risk.dtype
    pairs = se.replay_log(log, by=["risk", "loose"]).to_pandas()
    assert pairs.risk[1:4].tolist() == pairs.loose[1:4].tolist() == ["low", "mid", "high"]
    assert se.replay_log(log, by="loose").to_pandas().loose[1:4].tolist() == ["high", "low", "mid"]


def test_periods_of_rows_and_of_an_offset():
    by_rows = se.replay_log(frame(), every=250).to_pandas()
    assert (by_rows.first_row.dtype, by_rows.first_row[1:].tolist()) == ("Int64", [1, 251, 501])
    start = se.replay_log(frame(), every="1w", tz="+05:30").to_pandas().start[1]
    assert start.isoformat() == "2026-03-16T00:00:00+05:30"


def test_a_table_keeps_text_as_it_is_and_numbers_as_numbers():
    segmented = se.Segmented(se.BinaryEvaluator(), ["n", "size"])
    for name, size in (("=1+1", 1), (7, 2**70)):
        segmented.update(True, 0.9, segment={"n": name, "size": size})
    table = segmented.report().to_arrow()
    assert table["by.n"].to_pylist() == [None, "7", "=1+1"]
    assert table["size"].to_pylist() == [None, str(2**70), "1"]
    assert (table["n"].type, table["roc_auc"].type) == (pa.int64(), pa.float64())
    assert table["roc_auc"].null_count == table["roc_auc.low"].null_count == 3


@pytest.mark.parametrize(
    ("every", "alias", "name"), [("1w", "W", None), ("7d", "7D", "created"), ("1mo", "MS", "date")]
)
def test_an_index_of_times_and_pandas_frequencies_are_understood(every, alias, name):
    indexed = frame().set_index("time").rename_axis(name)
    wanted = se.replay_log(frame(), every=every).to_pandas()
    pd.testing.assert_frame_equal(se.replay_log(indexed, every=alias).to_pandas(), wanted)


def test_a_newcomers_slips_are_refused_with_the_remedy():
    log = frame()
    with pytest.raises(se.InputError, match="label= takes the name of a column, not its values"):
        se.replay_log(log, label=log["label"])
    with pytest.raises(se.InputError, match=r"call its collect\(\) first"):
        se.replay_log(pl.from_pandas(log).lazy())
