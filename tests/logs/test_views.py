"""Text that is held as views, as polars holds it, is read like any other."""

import polars as pl
import pytest

import streameval as se


def test_a_bad_row_among_views_is_skipped():
    frame = pl.DataFrame({"label": ["1", "1", None, "1"], "score": ["0.9", "0.2", "0.4", "high"]})
    with pytest.warns(UserWarning, match="skipped"):
        report = se.replay_log(frame, on_error="skip").report()
    assert (report.n, report.metrics["recall"]) == (2, 0.5)


def test_lists_of_views_name_the_scores():
    frame = pl.DataFrame({"y": ["a", "b"], "p": [[0.7, 0.3]] * 2, "of": [["a", "b"], ["b", "a"]]})
    result = se.replay_log(frame, task="multiclass", score="p", classes_from="of")
    assert result.report().metrics["accuracy"] == 1
