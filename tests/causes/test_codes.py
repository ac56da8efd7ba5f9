"""A value has one code on every route, and only a common one has its text kept."""

import uuid

import numpy as np
import pyarrow as pa
import pytest

from streameval.accumulators.features import BLANK, check_features, numbers_of
from streameval.logs.values.features import feature_of, read_feature
from streameval.pipeline.features.index import FeatureIndex
from streameval.pipeline.features.spellings import AMONG, COMMON

ID = uuid.UUID("a7f3c2d1-0b4e-4c5d-9e8f-1a2b3c4d5e6f")
SPELLINGS = [
    [1, 1.0, "1", " 1.00", True, "TRUE", np.int8(1), np.True_],
    [0, -0.0, False, "false"],
    [412.5, "412.5", "4.125e2", np.float32(412.5)],
    [None, "", "  ", float("nan"), np.datetime64("NaT")],
    ["café", "cafe\u0301", " café\u00a0"],
    [ID, str(ID).upper()],
    *([text] for text in ["ios", "iOS", "nan", "NA", "1.2.3", "2026-01-01", "true!", "-", "."]),
    *(["x" * size] for size in (7, 8, 9, 16, 300, 301)),
    ["x" * 299 + "y"],
]


def test_spellings_share_a_code_alone_and_among_others():
    values = [check_features({"x": each})["x"] for group in SPELLINGS for each in group]
    together = feature_of(values).codes.tolist()
    assert together == [feature_of([value]).codes[0] for value in values]
    codes = iter(together)
    groups = [{next(codes) for _ in group} for group in SPELLINGS]
    assert [len(group) for group in groups] == [1] * len(groups)
    assert len(set(together)) == len(groups)


@pytest.mark.parametrize("values", [["a", None, "7", "b"], [3, None, 5, 8], ["", "1.5", None, "2"]])
def test_arrow_types_and_slices(values):
    expected, array = feature_of(values).codes, pa.array(values)
    for column in (array, array.dictionary_encode(), array.cast(pa.large_string())):
        assert (read_feature(column).codes == expected).all()
        assert (read_feature(column[1:]).codes == expected[1:]).all()
    assert (read_feature(pa.array([[1], [2]])).codes == BLANK).all()


def test_numbers_as_people_write_them():
    codes = read_feature(pa.array(["12,5", "1.234,5", "40 %", "n/a"]), ",").codes
    assert numbers_of(codes)[:3] == pytest.approx([12.5, 1234.5, 0.4])
    assert np.isfinite(numbers_of(feature_of([1e300, -float("inf")]).codes)).all()


def test_unique_texts_hardly_collide():
    codes = feature_of([f"user{number}@example.org" for number in range(20_000)]).codes
    assert len(set(codes.tolist())) > 19_960  # about 12 pairs share 24 bits by chance


def test_a_text_is_kept_once_it_is_common_and_spelled_as_in_the_log():
    index = FeatureIndex(["x"], ())
    values = ["ios", "007", "rare"]
    for row in range(COMMON):
        assert index.text_of("x", int(feature_of(["ios"]).codes[0])) is None
        index.matrix({"x": feature_of(values[: 2 + row % 2])}, 2 + row % 2)
    codes = feature_of([*values, 5, 0.5, 123_456_789, None]).codes.tolist()
    assert [index.text_of("x", code) for code in codes] == ["ios", "007", None, "5", None, None, ""]


def test_cards_that_start_alike_are_not_one_common_value():
    index = FeatureIndex(["card"], ())
    cards = ["none", *(str(4111_1111_1111_0000 + number) for number in range(100))]
    index.matrix({"card": feature_of(cards)}, len(cards))
    assert "4111" not in str(index.dump())


def test_cards_that_come_one_at_a_time_are_never_spelled_but_a_common_long_number_is():
    index = FeatureIndex(["card", "shop"], ())
    for number in range(3 * COMMON):
        card, shop = feature_of([4111_1111_1111_0000 + number]), feature_of([123_456_789])
        index.matrix({"card": card, "shop": shop}, 1)
        assert "4111" not in str(index.dump())
    assert index.text_of("shop", int(shop.codes[0])) == "123456789"


def test_a_number_that_comes_late_is_spelled_until_another_shares_its_code():
    index, code = FeatureIndex(["version"], ()), int(feature_of([2.1]).codes[0])
    for text, size, spelled in [("2.0", AMONG, None), ("2.1", 2000, "2.1"), ("2.10", 2000, None)]:
        index.matrix({"version": feature_of([text] * size)}, size)
        assert index.text_of("version", code) == spelled
