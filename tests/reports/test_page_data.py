import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from streameval.reports.page import page_data, ranked, render_page
from streameval.reports.page.focus import Focus
from streameval.reports.page.periods import periods_section
from streameval.reports.sections.gates import Gate, GatesSection
from streameval.reports.sections.inputs import LabellingSection
from streameval.reports.sections.places import PeriodSection
from tests.reports import samples
from tests.reports.samples import binary, probabilities


def sections(evaluator, **parts):
    data = page_data(replace(evaluator.report(), **parts), evaluator)
    return {one["id"]: one for one in json.loads(json.dumps(data, allow_nan=False))["sections"]}


def over_time(evaluator, reports, **focus):
    return periods_section(evaluator.report(), samples.hourly(reports), Focus(**focus))


SCORES = {
    "probabilities": lambda rng: rng.random(3000),
    "grades": lambda rng: rng.integers(1, 11, 3000).astype(float),
    "one score": lambda rng: np.zeros(20),
    "saturated": lambda rng: samples.sigmoid(rng.normal(30, 8, 3000)),
    "only 0 and 1": lambda rng: np.array([0.0, 1.0]),
    "neighbours": lambda rng: 0.25 + rng.integers(4, size=5) * 2.0**-54,
    "vast": lambda rng: rng.choice([-1, 1], 300) * 10 ** rng.uniform(-320, 290, 300),
    "least": lambda rng: np.arange(5) * 5e-324,
}


@pytest.mark.parametrize("max_bins", [None, 64])
@pytest.mark.parametrize("kind", SCORES)
def test_every_stop_of_the_slider_has_the_true_counts_or_says_how_far_off(kind, max_bins):
    rng = np.random.default_rng(0)
    scores = SCORES[kind](rng)
    truths = np.arange(len(scores)) % 3 == 0
    (view,) = sections(binary(truths, scores, max_bins=max_bins))["explorer"]["views"]
    bins, flagged = {key: np.array(value) for key, value in view["bins"].items()}, []
    for stop in map(float, view["stops"]):
        above, taken = scores > stop, bins["highs"] > stop
        cells = (above & truths, ~above & truths, above & ~truths, ~above & ~truths)
        sums = [
            bins[side][at].sum() for side in ("positives", "negatives") for at in (taken, ~taken)
        ]
        doubts, cut = view["bins"]["doubts"], taken.sum()
        assert doubts or sums == [cell.sum() for cell in cells]
        low = view["bins"]["lows"][cut - 1] if cut else None
        is_inside = low is not None and low <= stop
        for side, (fewer, more) in enumerate(doubts or ()):
            split = bins[("positives", "negatives")[side]][cut - 1] if is_inside else 0
            off = cells[2 * side].sum() - sums[2 * side]
            assert -fewer[cut - is_inside] - split <= off <= more[cut]
        flagged.append(above.sum())
    assert flagged == sorted(flagged, reverse=True)
    assert (flagged[0], flagged[-1]) == (len(scores), 0)
    assert view["stops"][view["start"]] == view["operating"]["threshold"]


def test_the_slider_stops_at_every_grade():
    (view,) = sections(binary([0, 0, 1, 1], [1, 2, 3, 4], threshold=2))["explorer"]["views"]
    assert view["stops"] == ["0", "1", "2", "3", "4"]


def test_segments_come_worst_first_and_undefined_last():
    segments = samples.segmented({"good": 3, "bad": 0.2, "fair": 1.5})
    segments.update(False, 0.1, segment={"country": None})
    section = sections(segments)["segments"]
    assert [row["name"] for row in section["rows"]] == ["bad", "fair", "good", "(blank)"]
    assert section["columns"][0]["key"] == "roc_auc"
    worst, *_, blank = (row["cells"][0] for row in section["rows"])
    assert worst[2] == pytest.approx(metrics.roc_auc_score(*probabilities(150, gap=0.2)))
    assert blank[:2] == ["undefined", "no scored sample is positive"]


def test_too_many_segments_are_cut_to_the_worst(monkeypatch):
    monkeypatch.setattr(ranked, "MAX_ROWS", 2)
    section = sections(samples.segmented({"good": 3, "bad": 0.2, "fair": 1.5}))["segments"]
    assert [row["name"] for row in section["rows"]] == ["bad", "fair"]
    assert "2 worst of 3" in section["note"]


def test_periods_of_rows_have_values_intervals_and_gaps():
    parts = [binary([1, 1, 1, 0], [0.9, 0.8, 0.1, 0.2]), binary([0], [0.3])]
    periods = [part.report() for part in parts]
    periods[0].period = PeriodSection(first_row=1, last_row=4)
    periods[1].period = PeriodSection(first_row=5, last_row=5, is_open=True)
    section = sections(parts[0].merge(parts[1]), periods=periods)["periods"]
    chart = next(panel for panel in section["panels"] if panel["title"] == "Recall")
    (line,) = chart["series"]
    assert (section["axis"]["starts"], line["values"]) == ([1, 5], [pytest.approx(2 / 3), None])
    # Wilson's interval for 2 of 3.
    assert (line["lows"][0], line["highs"][0]) == pytest.approx((0.2077, 0.9385), abs=1e-4)
    assert line["open"] == [1]


def test_a_year_of_hours_is_thinned_but_keeps_its_one_bad_hour():
    usual, bad = (binary(*probabilities(200, gap=gap)) for gap in (2, 0))
    reports = [usual.report()] * 8760
    reports[4321] = bad.report()
    section = over_time(usual, reports, most_periods=500)
    chart = next(panel for panel in section["panels"] if panel["title"] == "ROC AUC")
    starts = section["axis"]["starts"]
    assert len(starts) <= 500
    assert starts[np.argmin(chart["series"][0]["values"])] == "2026-06-30T01:00:00Z"
    assert "8,760" in section["note"]


def test_many_classes_keep_the_page_small_and_say_what_is_left_out():
    evaluator, _, _ = samples.multiclass(list(range(110)), size=150)
    found = sections(evaluator)
    assert len(found["classes"]["rows"]) == 110
    assert len(found["explorer"]["views"]) == 100
    assert "100 largest of 110" in found["explorer"]["note"]
    assert len(json.dumps(found)) < 6_000_000


def test_failed_gates_and_coverage_are_shown():
    segments = samples.segmented({"DE": 2})
    report = segments.report()
    report.segments[0].labelling = LabellingSection(coverage=0.25, final=False)
    report.gates = GatesSection([Gate("f1 > 0.99", 0.7, False), Gate("f1 > 0.1", 0.7, True)])
    assert page_data(report, segments)["warnings"] == ["Required, but not met: f1 > 0.99"]
    (row,) = sections(segments, segments=report.segments)["segments"]["rows"]
    assert row["size"] == ["150", "25.0% labelled"]


def test_counts_fade_with_a_decay():
    evaluator = se.BinaryEvaluator(window=se.Decay("1h"))
    evaluator.update(True, 0.9, time=0)
    evaluator.update(False, 0.1, time=3600)
    (view,) = sections(evaluator)["explorer"]["views"]
    assert [text for text, _ in view["operating"]["cells"]] == ["0.5", "0", "0", "1"]


def test_text_from_a_log_cannot_end_the_script_or_break_the_encoding():
    segments = samples.segmented({"</script><!--\ud800": 2})
    page = render_page(segments.report(), segments, title="</title>\ud800")
    plain = render_page(se.BinaryEvaluator().report(), se.BinaryEvaluator())
    for markup in ("</script>", "<!--", "</title>"):
        assert page.encode().count(markup.encode()) == plain.count(markup)


def replayed(folder, hours, **options):
    """A log with so many positives and hits in each hour, and as many right negatives."""
    lines = ["time,label,score"]
    for hour, (size, hits) in hours.items():
        time = f"2026-01-{1 + hour // 24:02}T{hour % 24:02}:00:00Z"
        lines += [f"{time},1,{0.9 if row < hits else 0.1}" for row in range(size)]
        lines += [f"{time},0,0.2"] * (size or 1000)
    (folder / "log.csv").write_text("\n".join(lines) + "\n")
    result = se.replay_log(folder / "log.csv", every="1h", time="time", **options)
    return sections(result.evaluator, periods=result.report().periods)["periods"]


def test_a_thin_outage_is_drawn_and_marked_and_no_line_crosses_a_gap(tmp_path):
    hours = {0: (1000, 950), 1: (1000, 950), 2: (0, 0), 50: (1000, 950), 51: (90, 9)}
    section = replayed(tmp_path, hours)
    (chart,) = (one for one in section["panels"] if one["key"] == "recall")
    (line,) = chart["series"]
    assert line["values"] == [0.95, 0.95, None, None, 0.95, 0.1]
    assert line["thin"] == [5]
    assert line["reasons"] == {"no sample is positive": [2]}
    axis = section["axis"]
    assert axis["names"][3] == "2026-01-01T03:00:00Z to 2026-01-03T02:00:00Z"
    assert axis["states"] == ["", "", "", "no predictions", "", ""]
    assert axis["remarks"][5] == "180 samples, thin"


def test_thinning_keeps_a_gap():
    reports = [binary(*probabilities(50)).report()] * 3000
    reports[1234] = binary([0], [0.1]).report()
    section = over_time(binary([], []), reports, most_periods=500)
    (line,) = next(panel for panel in section["panels"] if panel["key"] == "recall")["series"]
    assert section["axis"]["starts"][line["values"].index(None)] == "2026-02-21T10:00:00Z"


def test_a_large_bad_segment_ranks_before_tiny_ones_with_worse_values():
    segments = se.Segmented(se.BinaryEvaluator(), by="country")
    parts = {"good": (20_000, 2), "bad": (3735, 0.8)} | {f"of {n}": (n, -2) for n in (8, 15, 31)}
    for name, (size, gap) in parts.items():
        segments.update_many(*probabilities(size, gap=gap), segment={"country": name})
    rows = sections(segments)["segments"]["rows"]
    assert [rows[0]["name"], rows[-1]["name"]] == ["bad", "good"]
    assert all(row["cells"][0][2] < rows[0]["cells"][0][2] for row in rows[1:-1])


def test_the_worst_by_any_column_is_among_too_many_segments():
    segments = se.Segmented(se.BinaryEvaluator(), by="shop", max_segments=3000)
    shops = np.repeat(np.arange(2100), 4)
    # The last ranks its samples best, but flags none.
    scores = np.append(np.tile([0.9, 0.6, 0.7, 0.1], 2099), [0.4, 0.3, 0.2, 0.1])
    segments.update_many(np.tile([1, 1, 0, 0], 2100), scores, segment={"shop": shops})
    names = [row["name"] for row in sections(segments)["segments"]["rows"]]
    assert len(names) <= 2000
    assert "2099" in names


def test_every_chart_has_a_table_and_long_names_stay_apart():
    names = [f"department/number/{n}/of/returns-and-refunds" for n in range(13)]
    evaluator, truths, scores = samples.multiclass(names)
    found = sections(evaluator)
    *_, matrix = panels = found["overview"]["panels"]
    own = [found["explorer"]["views"][0][key] for key in ("roc", "pr", "scores", "calibration")]
    assert all(panel["table"]["rows"] for panel in panels + own)
    counts = metrics.confusion_matrix(truths, scores.argmax(axis=1)).astype(str).tolist()
    assert matrix["table"]["rows"] == [[n, *row] for n, row in zip(names, counts, strict=True)]
    ticks = matrix["layout"]["yaxis"]["ticktext"]
    assert all(f"{n}/of" in tick for n, tick in enumerate(ticks))
