import pytest

from tests.logs.helpers import read, refusal

SAME_ROWS = {
    "comma": "label,score\n1,0.75\n0,0.25\n",
    "semicolon and decimal comma": "label;score\n1;0,75\n0;0,25\n",
    "quoted decimal comma": 'label,score\n1,"0,75"\n0,"0,25"\n',
    "tab": "label\tscore\n1\t0.75\n0\t0.25\n",
    "pipe": "label | score\n1 | 0.75\n0 | 0.25\n",
    "space": "label score\n1 0.75\n0 0.25\n",
    "aligned": "  label   score\n      1    0.75  \n   \n      0    0.25\n",
    "pandas to_string": "   label  score\n0      1   0.75\n1      0   0.25\n",
    "pandas index": ",label,score\n0,1,0.75\n1,0,0.25\n",
    "R write.csv": '"","truth","prob"\n"1",TRUE,0.75\n"2",FALSE,2.5e-01\n',
    "R write.table": '"truth" "prob"\n"1" TRUE 0.75\n"2" FALSE 0.25\n',
    "numpy savetxt": "# label score\n1.000e+00 7.500e-01\n0.000e+00 2.500e-01\n",
    "sep line": "sep=:\nlabel:score\n1:0.75\n0:0.25\n",
    "percent": "label,score\n1,75%\n0,25 %\n",
    "byte order mark": "\ufefflabel,score\n1,0.75\n0,0.25\n",
    "CRLF": "label,score\r\n1,0.75\r\n0,0.25\r\n",
    "CR": "label,score\r1,0.75\r0,0.25\r",
    "title": "Label and score, March;;\r\n\r\nLand;Label;Score\r\nDE;1;0,75\r\nNA;0;0,25\r\n;;\r\n",
    "details": "Exported,today\nScore,raw\n\nlabel,score\n1,0.75\n0,0.25\n",
    "comments": "# model 7\nid,label,score\na,1,0.75\n#note\n# b, or so\nc,0,0.25\n",
    "header as a comment too": "# label,score\nlabel,score\n1,0.75\n0,0.25\n",
    "blank rows": 'label,score\n\n1,0.75\n,\n  \n"",""\n0,0.25\n\n',
    "repeated header": "label,score\n1,0.75\n\ufeffLabel,Score\nlabel,score\n0,0.25\n",
    "spaces and case": " LABEL , Score \n Yes , 0.75 \nNO,0.25\n",
    "space before a quote": 'note, label, score\n"a, b", "1", 0.75\nc, "0", 0.25\n',
    "separator after each row": "label,score\n1,0.75,\n0,0.25,\n",
    "separator after the header": "label,score,\n1,0.75\n0,0.25\n",
    "commas in a semicolon file": "note, long;label;score\na, b;1;0.75\nc, d;0;0.25\n",
    "quotes": 'note,label,score\n"two\n""lines""",1,0.75\n5" disk,0,0.25\n',
}


@pytest.mark.parametrize("text", SAME_ROWS.values(), ids=SAME_ROWS)
@pytest.mark.parametrize("block_size", [3, 1 << 20])
def test_every_dialect_gives_the_same_rows(write, text, block_size):
    log = read(write(text), block_size)
    assert (log.labels, log.scores, log.warnings) == ([True, False], [0.75, 0.25], [])


@pytest.mark.parametrize(
    ("encoding", "named"),
    [
        *[
            (marked, named)
            for marked in ("utf-8-sig", "utf-16", "utf-32")
            for named in (None, "gbk")
        ],
        *[(name, name) for name in ("utf-16-le", "utf-16-be", "cp1252", "gb18030", "UTF8")],
    ],
)
def test_encodings(write, encoding, named):
    name = write("città\tlabel\tscore\r\nZürich €\t1\t0.5\r\n", encoding=encoding)
    log = read(name, 5, by="città", encoding=named)
    assert log.segment("città") == ["Zürich €"]
    assert not log.warnings


def test_a_bad_row_is_named_by_its_physical_line(write):
    name = write('Title\nnote,label,score\n"two\nlines",1,0.9\n\n5" disk,0,0.1\nx,1,oops\n')
    assert refusal(name).startswith("a.csv, line 7, column 'score': 'oops' ")
    log = read(name, on_error="skip")
    assert log.lines == [3, 6]
    assert log.batches[0].where(1) == "a.csv, line 6"
    assert [(row.line, row.value, row.raw) for row in log.rejected] == [(7, "oops", "x,1,oops")]


@pytest.mark.parametrize("later", ["c", '"c"', '"c'])
def test_an_unclosed_quote_swallows_no_rows(write, later):
    name = write(f'label,score,note\n1,0.9,"open\n0,0.1,b\n1,0.2,{later}\n0,0.3,d\n')
    assert "line 2: a quote opens and is never closed" in refusal(name)
    assert read(name, on_error="skip").lines == ([3, 5] if later == '"c' else [3, 4, 5])


def test_a_row_of_the_wrong_width_is_refused(write):
    log = read(write("id,label,score\na,1,0.9\nb,1\n#7,0,0,5\nd,0,0.1\n"), on_error="skip")
    assert [(row.line, row.reason) for row in log.rejected] == [
        (3, "expected 3 fields, found 2"),
        (4, "expected 3 fields, found 4"),
    ]


def test_bare_decimal_commas_are_not_taken_for_an_index_column(write):
    assert "line 2: expected 2 fields, found 3" in refusal(write("label,score\n1,0,9\n0,0,1\n"))


def test_a_repeated_header_is_no_class(write):
    name = write("label,guess\ncat,dog\nlabel,guess\ndog,dog\n")
    assert read(name, task="multiclass", prediction="guess").labels == ["cat", "dog"]


def test_a_second_header_in_another_order_stops_even_a_skipping_read(write):
    name = write("label,score\n1,0\nscore,label\n1,0\n")
    assert "line 3: a second header" in refusal(name, on_error="skip")


@pytest.mark.parametrize("above", ["", "Results\n\n", "# made today\n", "a;b;c\n"])
def test_columns_by_number(write, above):
    log = read(write(f"{above}x;1;0,9\ny;0;0,2\n"), label="2", score="3")
    assert (log.labels, log.scores) == ([True, False], [0.9, 0.2])


def test_data_is_not_taken_for_numbers_as_names(write):
    log = read(write("2,1\n1,2\n3,3\n"), task="multiclass", label="1", prediction="2")
    assert log.labels == ["2", "1", "3"]


def test_a_log_without_a_header_says_how_to_name_columns(write):
    name = write("1,0.9\n0,0.2\n")
    assert "--label 1 --score 2" in refusal(name)
    assert "numbered from 1" in refusal(name, label="0", score="2")


def test_one_of_two_columns_with_one_name_is_given_by_number(write):
    name = write("label,score,score\n1,0.9,0.1\n")
    assert "the columns 2, 3 are all named 'score'" in refusal(name)
    assert read(name, score="2").scores == [0.9]


def test_rows_above_the_header_are_refused(write):
    assert "rows stand above it" in refusal(write("1,0.3\nlabel,score\n1,0.9\n"))


def test_a_last_line_that_may_be_cut_gets_a_warning(write):
    log = read(write("label,score\n1,0.9\n0,0.2"))
    assert log.scores == [0.9, 0.2]
    assert log.warnings == ["a.csv, line 3: the last line has no line end; it may be cut"]


def test_a_header_alone_is_a_log_without_rows(write):
    log = read(write("label,score,id\n"), id="id")
    assert (log.rows_read, [column.name for column in log.columns]) == (0, ["label", "score", "id"])


@pytest.mark.parametrize("start", ["", "label,score\n1,0.9\n"])
def test_an_endless_line_is_refused(write, start):
    assert "limit of 8 MiB" in refusal(write(start + "x" * (12 << 20)), on_error="skip")


def test_a_large_cell_is_read(write):
    assert read(write(f'note,label,score\n"{"x" * 400_000}\n",1,0.9\n')).scores == [0.9]


def test_rows_between_two_stray_quotes_are_bad_ones(write):
    name = write('label,score,note\n1,0.5,"say\n0,0.2,b\n1,0.3,5"\n0,0.1,"two\nlines"\n')
    assert refusal(name).startswith("a.csv, line 2: this could be a row, or part of a quoted")
    log = read(name, on_error="skip")
    assert (log.lines, [row.line for row in log.rejected]) == ([5], [2, 3, 4])


def test_prose_of_a_rows_width_is_no_row(write):
    log = read(write('text,label,score\n# v2, of May, by Ann\n"Oh, well, then\nbye",1,0.5\n'))
    assert (log.scores, log.warnings) == ([0.5], [])


def test_a_point_groups_thousands_among_decimal_commas_in_any_block(write):
    name = write("label;score;w\n1;0,5;1\n1;0,5;1.234\n")
    assert read(name, 4, weight="w").weights == [1, 1234]


@pytest.mark.parametrize("block_size", [1, 1 << 20])
def test_a_comment_that_could_be_a_row_is_a_bad_one(write, block_size):
    name = write('text,label,score\na,1,0.75\n# b,1,0.5\n"# c",0,0.25\n')
    log = read(name, block_size, on_error="skip")
    assert (log.labels, log.scores) == ([True, False], [0.75, 0.25])
    assert refusal(name).startswith("a.csv, line 3: this could be a comment or a row")


def test_rows_between_stray_quotes_are_refused_though_some_are_odd(write):
    name = write('text,label,score\n"a,1,0.9\n\nb,,0,0.1\nc",0,0.1\n')
    assert "line 2: this could be a row, or part of a quoted field" in refusal(name)


def test_row_names_that_r_wrote_without_quotes(write):
    log = read(write("label\tscore\n1\t1\t0.75\n2\t0\t0.25\n3\t0\t0.5\n"))
    assert (log.labels, log.scores) == ([True, False, False], [0.75, 0.25, 0.5])


def test_a_quote_that_spark_escaped_is_named_as_the_cause(write):
    assert "backslash" in refusal(
        write('text,label,score\nc,0,0.1\n"\\"a, b\\", c",1,0.9\nd,0,0\n')
    )
