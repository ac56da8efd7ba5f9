"""What is easily overlooked in a file is not guessed at."""

import openpyxl
import pytest

import streameval as se


@pytest.mark.parametrize("oak", ["oak\0", "\x1b[32moak\x1b[0m", "o\u200bak"])
def test_unseen_marks_make_no_class_or_segment_of_their_own(tmp_path, oak):
    (log := tmp_path / "a.csv").write_text(f"label,pred\noak,oak\n{oak},oak\nelm,elm\n", "utf-8")
    with pytest.warns(UserWarning, match="another spelling"):
        result = se.replay_log(log, task="multiclass", prediction="pred")
    assert result.report().metrics["accuracy"] == 1
    with pytest.raises(se.InputError, match="spellings of one segment"):
        se.replay_log(log, task="multiclass", prediction="pred", by="label")


def test_a_point_in_a_sheet_of_decimal_commas_may_group_thousands(tmp_path):
    book = openpyxl.Workbook()
    for row in [("label", "score", "w"), (1, "0,9", "2,5"), (1, "0,2", "1.200")]:
        book.active.append(row)
    book.save(log := tmp_path / "a.xlsx")
    with pytest.raises(se.InputError, match=r"row 3, column 'w': '1\.200'"):
        se.replay_log(log, weight="w")
    report = se.replay_log(log, weight="w", decimal=".").report()
    assert report.metrics["recall"] == pytest.approx(2.5 / 3.7)


def test_a_json_array_below_a_comment_is_refused_with_the_cause(tmp_path):
    (log := tmp_path / "a.json").write_text('// run 7\n[{"label": 1, "score": 0.9}]\n')
    with pytest.raises(se.InputError, match="array must start"):
        se.replay_log(log)


def test_rows_above_a_wider_header_are_no_title(tmp_path):
    (log := tmp_path / "a.csv").write_text(
        "label,score\n1,0.2\nshop,score,label\n" + "a,0.9,1\n" * 3
    )
    with pytest.raises(se.InputError, match="line 3: a second header"):
        se.replay_log(log)
