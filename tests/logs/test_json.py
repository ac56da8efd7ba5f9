import json

import pytest

from tests.logs.helpers import read, refusal

RECORDS = [{"y": 1, "out": {"p": 0.75}, "note": "]}"}, {"out": {"p": 0.25}, "y": 0, "note": "é"}]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
SAME_ROWS = {
    "lines": "\n".join(LINES) + "\n",
    "no last line end": "\n".join(LINES),
    "CRLF and blank lines": "\ufeff" + "\r\n\r\n \r\n".join(LINES),
    "CR": "\r".join(LINES),
    "comment": "// exported\n" + "\n".join(LINES),
    "commas": ",\n".join(LINES),
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "dotted key": '{"y": 1, "out.p": 0.75}\n{"y": 0, "out.p": 0.25}\n',
}


@pytest.mark.parametrize("text", SAME_ROWS.values(), ids=SAME_ROWS)
@pytest.mark.parametrize("block_size", [1, 1 << 20])
def test_every_layout_gives_the_same_rows(write, text, block_size):
    log = read(write(text, "odd.name"), block_size, score="out.p")
    assert (log.labels, log.scores, log.warnings) == ([True, False], [0.75, 0.25], [])


def test_types_may_wander(write):
    text = (
        '{"y": 1, "p": 1}\n{"y": "0", "p": "0.25"}\n\n{"y": NaN, "p": 0.5}\n'
        '{"p": 0.7, "y": true}\n{"y": 0.0, "p": 2e-1}\n{"p": 0.1}\n{"y": null, "p": 0}\n'
    )
    log = read(write(text), score="p")
    assert log.labels == [True, False, None, True, False, None, None]
    assert (log.scores, log.lines) == ([1, 0.25, 0.5, 0.7, 0.2, 0.1, 0], [1, 2, 4, 5, 6, 7, 8])


def test_ids_never_pass_through_a_float(write):
    ids = ["9007199254740993", "123456789012345678901234567890", '"007"', "1.10"]
    text = "".join(f'{{"id": {each}, "y": 1, "score": 0.5}}\n' for each in ids)
    assert read(write(text), id="id").ids == [each.strip('"') for each in ids]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"y": 1, "score": 0.5}{"y": 0, "score": 0.5}', "extra data"),
        ('{"y": 1, "score": 0.', "not JSON"),
        ("[1, 0.5]", "not a JSON object"),
        ("null", "not a JSON object"),
        ('{"y": 1}', "no score"),
        ('{"y": 1, "score": true}', "not a finite number"),
        ('{"y": 1, "score": Infinity}', "not a finite number"),
        ('{"y": 1, "score": ' + "[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_spoils_only_itself(write, line, reason):
    good = '{"y": 1, "score": 0.5}\n'
    log = read(write(f"{good}\n{line}\n{good}"), on_error="skip")
    assert log.lines == [1, 4]
    assert [(row.line, row.raw) for row in log.rejected] == [(3, line)]
    assert reason in log.rejected[0].reason


def test_a_log_may_start_in_the_middle_of_a_record(write):
    assert read(write('5}\n{"y": 1, "score": 0.5}\n'), on_error="skip").lines == [2]


def test_an_element_of_an_array_is_named_by_its_line(write):
    text = json.dumps([{"y": 1, "score": 0.5}, {"y": 1, "score": "x"}], indent=1)
    assert refusal(write(text)).startswith("a.csv, line 6, column 'score'")


@pytest.mark.parametrize("cut", [1, 5])
def test_an_array_that_is_cut_short(write, cut):
    assert "line 1" in refusal(write(json.dumps(RECORDS)[:-cut]), score="out.p", on_error="skip")


def test_a_named_label_may_first_appear_late(write):
    text = '{"score": 0.5}\n' * 10_000 + '{"score": 0.5, "late": {"y": true}}\n'
    log = read(write(text), label="late.y")
    assert log.labels[-2:] == [None, True]
    assert "no field 'late.y'" in log.warnings[0]


def test_an_unknown_field_lists_the_nested_ones(write):
    assert "'y', 'out', 'out.p'" in refusal(write(LINES[0]), score="p")


def test_a_log_kept_by_column_is_refused(write):
    name = write(json.dumps({"y": {"0": "a", "1": "b"}, "score": {"0": 0.5, "1": 0.2}}))
    assert "a record for each row" in refusal(name, positive="a")


def test_a_time_pattern_applies_to_a_number(write):
    name = write('{"y": 1, "score": 0.5, "at": 19700102000000}')
    assert read(name, time="at", time_format="%Y%m%d%H%M%S").times == [86400]


def test_a_json_number_keeps_its_point_among_decimal_commas(write):
    name = write('{"y": 1, "score": "0,5"}\n{"y": 1, "score": 1.234}\n')
    assert read(name).scores == [0.5, 1.234]


@pytest.mark.parametrize("before", [1500, 20_000])
def test_a_segment_may_first_appear_late(write, before):
    text = '{"y": 1, "score": 0.5}\n' * before + '{"y": 1, "score": 0.5, "shop": "a"}\n'
    assert read(write(text), by="shop").segment("shop")[-2:] == [None, "a"]


@pytest.mark.parametrize("count", [1, 20_000])
@pytest.mark.parametrize("role", ["label", "by"])
def test_a_field_that_never_appears_is_an_error_at_any_length(write, count, role):
    name = write('{"y": 1, "score": 0.5}\n' * count)
    assert f"'typo' for --{role}" in refusal(name, **{role: "typo"})


def test_ids_as_keys_do_not_become_columns(write, monkeypatch):
    monkeypatch.setattr("pyarrow.json.read_json", None)  # it would take gigabytes
    records = ({"y": "a", "score": {"a": 0.75, "b": 0.25}, "x": {n: 1}} for n in range(3000))
    log = read(write("\n".join(map(json.dumps, records)) + "\n"), task="multiclass")
    assert log.scores == [[0.75, 0.25]] * 3000
