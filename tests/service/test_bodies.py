"""A request's body is held to a log's rules and limits."""

import json

import pytest

from streameval.monitor.service import caps
from tests.service.servers import CSV, service

TREES = [("ash", "ash")] * 3 + [("elm", "elm")] * 2 + [("elm", "ash")]


def table(rows, mark=","):
    return "".join(mark.join(row) + "\n" for row in [("label", "prediction"), *rows])


@pytest.mark.parametrize("totals", [("Total", "6"), ("All", "All"), ("ashashelm", "ashashash")])
@pytest.mark.parametrize("mark", [",", "|", " "])
def test_a_row_of_totals_is_rejected(totals, mark):
    with service(task="multiclass") as caller:
        errors = caller.send("predictions", table([*TREES, totals], mark), CSV)
        report = caller.report()
    assert (list(errors), "totals" in errors[7]) == ([7], True)
    assert (report["n"], report["metrics"]["accuracy"]) == (6, pytest.approx(5 / 6))


def test_a_sum_among_json_rows_is_rejected_but_a_new_class_or_an_odd_miss_is_not():
    pairs = [(1, 1), (2, 1), ("Sum", 17), ("other", 2), (2, 17), ("new", "new")]
    with service(task="multiclass") as caller:
        errors = caller.send("predictions", [{"label": y, "prediction": p} for y, p in pairs])
        assert (list(errors), caller.report()["n"]) == ([3], 5)


def test_a_known_class_may_end_a_table():
    with service(task="multiclass") as caller:
        assert not caller.send("predictions", {"label": "oak", "prediction": "oak"})
        assert not caller.send("predictions", table([*TREES, ("oak", "oak")]), CSV)


def test_a_field_that_a_path_goes_through_has_no_role_of_its_own():
    row = {"label": 1, "prediction": {"scores": [0.1, 0.9]}}
    with service(score="prediction.scores.1") as caller:
        assert not caller.send("predictions", row)
        assert caller.report()["metrics"]["recall"] == 1


def test_a_table_by_columns_is_refused_with_the_remedy():
    with service() as caller:
        status, answer = caller.post("predictions", {"columns": ["label", "score"], "data": []})
    assert (status, "orient='records'" in answer["error"]) == (400, True)


def test_too_many_columns_are_refused():
    names = ["label", "score", *map(str, range(100_000))]
    with service() as caller:
        assert caller.post("predictions", ",".join(names) + "\n1,0.9\n", CSV)[0] == 413
        assert caller.post("predictions", json.dumps(dict.fromkeys(names, 1)))[0] == 413


def test_segments_are_pooled_when_late_classes_leave_no_room(monkeypatch, tmp_path):
    monkeypatch.setattr(caps, "MAX_CLASS_SEGMENTS", 12)
    options = {"task": "multiclass", "by": "shop", "window": "1h", "every": "1y", "state": tmp_path}
    options["alert"] = "accuracy < 0.5 where shop=5"

    def sizes(report):
        return {part["segment"]["shop"]: part["n"] for part in report["segments"]}

    with service(**options) as caller:
        rows = [{"label": "a", "prediction": "ab"[shop % 2], "shop": shop} for shop in range(6)]
        waiting = [{"id": shop, "prediction": "a", "shop": shop} for shop in range(6)]
        assert not caller.send("predictions", rows + waiting)
        late = [{"label": "c", "prediction": "d", "shop": shop} for shop in (0, 4, 5)]
        assert not caller.send("predictions", late)
        assert sizes(caller.report()) == {"0": 2, "1": 1, "2": 1, "5": 2, None: 3}
    with service(**options) as caller:
        assert not caller.send("labels", [{"id": shop, "label": "a"} for shop in range(6)])
        assert not caller.send("predictions", {"label": "a", "prediction": "a", "shop": 3})
        report = caller.report()
    assert (
        sizes(report) == sizes(report["windows"]["1h"]) == {"0": 3, "1": 2, "2": 2, "5": 3, None: 6}
    )
    assert report["segments"][-1]["metrics"]["accuracy"] == pytest.approx(4 / 6)
