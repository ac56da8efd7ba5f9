from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from streameval.reports.page import page_data, render_page
from streameval.reports.tables import number
from tests.browser import charted, drawn, texts, violations
from tests.reports import samples
from tests.reports.samples import ODD_NAMES, binary, probabilities


@pytest.fixture
def show(open_page, tmp_path):
    def show(evaluator, **options):
        evaluator.plot.write_html(tmp_path / "report.html")
        return open_page((tmp_path / "report.html").as_uri(), **options)

    return show


def redraw(page, evaluator):
    page.evaluate("data => streameval.draw(data)", page_data(evaluator.report(), evaluator))
    drawn(page)


def slide(page, share):
    """Move the slider, and return the threshold that the page shows."""
    slider = page.locator("#threshold")
    slider.fill(str(round(share * int(slider.get_attribute("max")))))
    return float(page.inner_text("output").removeprefix("score > "))


def assert_shows(page, evaluator, threshold):
    tp, fp, fn, tn = evaluator.confusion(threshold)
    drawn(page)
    assert texts(page, "[data-cell] strong") == [f"{n:,.0f}" for n in (tp, fn, fp, tn)]
    cards = page.evaluate(
        """[...document.querySelectorAll("#explorer .card")].map((card) =>
           [card.dataset.metric, card.children[1].textContent, card.children[2].textContent])"""
    )
    assert len(cards) == 10
    for name, text, note in cards:
        at = None if name in ("roc_auc", "average_precision") else threshold
        value = evaluator.metric(name, threshold=at)
        assert text == (number(value) if value == value else "undefined")
        if value == value:
            assert note == " to ".join(map(number, evaluator.interval(name, threshold=at)))
    dot = page.evaluate("document.querySelector('#explorer .roc .plot').data.at(-1)")
    assert dot["x"] + dot["y"] == [evaluator.fpr(threshold), evaluator.recall(threshold)]


def test_the_slider_shows_the_librarys_numbers_and_nothing_is_fetched(show):
    truths, scores = probabilities(5000)
    evaluator = binary(truths, scores, max_bins=1024)
    page = show(evaluator)
    assert_shows(page, evaluator, None)
    for share in (0, 0.3, 0.8, 1):
        threshold = slide(page, share)
        assert_shows(page, evaluator, threshold)
        recall = metrics.recall_score(truths, scores > threshold)
        assert texts(page, "[data-metric=recall] strong") == [number(recall)]
    assert texts(page, "[data-metric=precision] small") == ["nothing is predicted positive"]
    page.click("button:text-is('Reset')")
    assert_shows(page, evaluator, None)

    page.evaluate(
        "Plotly.Fx.hover(document.querySelector('.roc .plot'), [{pointNumber: 99, curveNumber: 0}])"
    )
    assert page.text_content(".hovertext").startswith("Score > 0.")
    assert page.requested == [page.url.partition("?")[0]]


@pytest.mark.slow
def test_classes_can_be_picked_and_their_names_stay_text(show):
    evaluator, _, _ = samples.multiclass(ODD_NAMES)
    page = show(evaluator, width=390)
    assert texts(page, "[name=class] option") == ODD_NAMES
    assert sorted(texts(page, "#classes .name")) == sorted(ODD_NAMES)
    assert texts(page, "#overview figure:last-child .ytick text") == ODD_NAMES
    legend = texts(page, "#overview figure:first-child .legendtext")
    assert [text.split(" (AUC")[0] for text in legend] == ODD_NAMES
    page.evaluate(
        "Plotly.Fx.hover(document.querySelector('.plot'), [{pointNumber: 9, curveNumber: 2}])"
    )
    assert page.text_content(".hovertext").startswith(f"{ODD_NAMES[1]}Score > ")
    assert not page.locator("#bold, a:not([href^='?'])").count()

    page.select_option("[name=class]", index=2)
    assert page.inner_text("output") == "as predicted"
    assert_shows(page, evaluator[ODD_NAMES[2]], None)
    assert_shows(page, evaluator[ODD_NAMES[2]], slide(page, 0.5))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.requested == [page.url.partition("?")[0]]
    assert page.locator("#classes .chosen").last.bounding_box()["x"] < 330
    assert (
        page.evaluate("getComputedStyle(document.querySelector('.controls')).position") == "static"
    )
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => document.querySelector('.plot').layout.paper_bgcolor != 'white'")
    assert not violations(page)


@pytest.mark.slow
def test_segments_can_be_ranked_filtered_and_unfolded(open_page, tmp_path):
    gaps = {ODD_NAMES[0]: 0.0} | {f"c{place}": place / 4 for place in range(1, 15)}
    segments = samples.segmented(gaps)
    report = replace(segments.report(), periods=samples.hourly([segments.report()] * 3))
    (tmp_path / "page.html").write_text(render_page(report, segments), encoding="utf-8")
    page = open_page((tmp_path / "page.html").as_uri())
    assert texts(page, "#segments .name") == list(gaps)[:12]
    assert page.locator("#periods .point").count() == 6 * 3
    page.click("text=Show more")
    assert texts(page, "#segments .name") == list(gaps)
    page.click("#segments a:text-is('Recall')")
    recalls = texts(page, "#segments td.chosen")
    assert recalls == sorted(recalls)
    assert recalls[0].startswith(number(segments.where(country=ODD_NAMES[0]).recall()))
    page.fill("#segments [type=search]", "C14")
    assert texts(page, "#segments .name") == ["c14"]
    page.fill("#segments [type=number]", "151")
    assert page.inner_text("#segments [role=status]") == "None of the 15 listed matches the filter."


@pytest.mark.slow
def test_a_redraw_keeps_the_readers_choices_and_takes_any_data(show):
    evaluator, truths, scores = samples.multilabel(["a", "b"])
    page = show(evaluator)
    page.select_option("[name=class]", "b")
    threshold = slide(page, 0.3)
    evaluator.update_many(truths, scores)
    redraw(page, evaluator)
    assert page.input_value("[name=class]") == "b"
    assert_shows(page, evaluator["b"], threshold)

    for sparse, reason in samples.sparse_evaluators().values():
        redraw(page, sparse)
        assert page.inner_text("figure .note") == f"Undefined because {reason}."
    redraw(page, evaluator)
    assert_shows(page, evaluator["b"], threshold)


def ask_for(page, text):
    page.fill("[name=threshold]", text)
    page.keyboard.press("Enter")
    return float(page.inner_text("output").removeprefix("score > "))


@pytest.mark.slow
def test_a_threshold_or_a_goal_can_be_typed_and_the_address_keeps_it_with_the_zoom(show):
    truths, scores = probabilities(6000)
    evaluator = binary(truths, scores)
    page = show(evaluator)
    assert_shows(page, evaluator, ask_for(page, "0.37219"))
    precisions, recalls, _ = metrics.precision_recall_curve(truths, scores)
    f1s = 2 * precisions * recalls / np.maximum(precisions + recalls, 1e-9)
    for goal, score, best in [
        ("best f1", metrics.f1_score, f1s.max()),
        ("precision >= 90%", metrics.recall_score, recalls[precisions >= 0.9].max()),
        ("recall 0.95", metrics.precision_score, precisions[recalls >= 0.95].max()),
    ]:
        threshold = ask_for(page, goal)
        assert score(truths, scores > threshold) == pytest.approx(best)
        assert page.inner_text("#exactness").startswith("The counts are exact. No threshold gives")

    page.evaluate("Plotly.relayout(document.querySelector('.roc .plot'), {'xaxis.range': [0, .2]})")
    page.reload()
    assert_shows(page, evaluator, threshold)
    assert page.evaluate("document.querySelector('.roc .plot').layout.xaxis.range") == [0, 0.2]

    coarse = binary(truths, scores, max_bins=64, weight=np.arange(6000) % 3 + 1.0)
    redraw(page, coarse)
    assert "no threshold gives more than" in page.inner_text("#exactness")
    assert_shows(page, coarse, float(page.inner_text("output").removeprefix("score > ")))
    ask_for(page, "0.3")
    assert "may be off" in page.inner_text("#exactness")
    assert texts(page, "[data-metric=f1] strong") == [number(coarse.f1(threshold=0.3))]
    assert ask_for(page, "nonsense") == 0.5
    assert page.inner_text("#exactness").startswith("Type a number, or a goal")


@pytest.mark.slow
def test_a_file_leads_from_a_drop_to_its_segment(open_page, tmp_path):
    """From the 6th on, FR misses 10 of its 20 positives a day, and not 2. The 3rd has no rows."""
    lines = ["time,country,label,score"]
    for day in (1, 2, 4, 5, 6, 7):
        for country in ("DE", "FR"):
            misses = 10 if country == "FR" and day >= 6 else 2
            cases = [(1, 0.1)] * misses + [(1, 0.9)] * (20 - misses) + [(0, 0.2)] * 20
            lines += [f"2026-02-0{day}T12:00:00Z,{country},{y},{score}" for y, score in cases]
    (tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
    html = tmp_path / "page.html"
    options = {"by": "country", "every": "1d", "time": "time", "tz": "Europe/Berlin"}
    result = se.replay_log(tmp_path / "log.csv", **options)
    html.write_text(render_page(result.report(), result.evaluator), encoding="utf-8")
    page = open_page(f"{html.as_uri()}?metric=recall")
    plot = page.locator("#periods .plot").first
    plot.scroll_into_view_if_needed()
    page.mouse.wheel(0, 1)
    assert {"Feb 1, 2026", "00:00"} <= set(texts(plot, ".ticks text"))
    ends = [point.bounding_box() for point in plot.locator(".point").all()]
    height = plot.bounding_box()["y"] + 80
    page.mouse.move(plot.locator(".missing").bounding_box()["x"], height)
    assert "no predictions" in page.inner_text(".hover")
    page.mouse.move(ends[4]["x"] - 30, height)
    page.mouse.down()
    page.mouse.move(ends[5]["x"] + 20, height, steps=4)
    page.mouse.up()
    page.wait_for_selector("#causes td")
    assert page.input_value("[name=from]") == "2026-02-06T00:00:00+01:00"
    assert texts(page, "#causes td > :first-child")[:2] == ["FR", "+16"]
    page.click("#causes a")
    assert page.inner_text("#periods h2") == "Over time: FR"
    assert "narrows only these charts" in page.inner_text("#periods .cautions")
    drawn(page)
    assert charted(plot) == [[0.5, 0.5]]
    page.click("text=Any time")
    assert charted(plot) == [[0.9, 0.9], [0.9, 0.9, 0.5, 0.5]]
    with page.expect_download() as download:
        page.click("#periods button:text-is('PNG')")
    assert download.value.path().read_bytes().startswith(b"\x89PNG")
    page.click("#periods summary")
    page.wait_for_selector("#periods details td >> text=0.5000")
    assert not violations(page)
    page.set_viewport_size({"width": 390, "height": 900})
    table = page.locator("#periods details[open] .scrolling")
    assert table.evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.mark.slow
def test_periods_of_rows_are_marked_and_the_address_keeps_their_zoom(open_page, tmp_path):
    """Of 100 positives in each period, 90, 80, 70 and 60 are hits. The fifth has just one row."""
    rows = [f"1,{0.9 if row < hits else 0.1}" for hits in (90, 80, 70, 60) for row in range(100)]
    (tmp_path / "log.csv").write_text("\n".join(["label,score", *rows, "1,0.9", ""]))
    result = se.replay_log(tmp_path / "log.csv", every=100)
    html = tmp_path / "page.html"
    html.write_text(render_page(result.report(), result.evaluator), encoding="utf-8")
    page = open_page(f"{html.as_uri()}?metric=recall", width=390)
    plot = page.locator("#periods .plot").first
    assert charted(plot) == [[0.9, 0.8, 0.7, 0.6, 1]]
    *_, second, third, _, last = plot.locator(".point").all()
    assert last.get_attribute("class") == "point diamond"
    start, end = second.bounding_box(), third.bounding_box()
    page.mouse.move(start["x"] - 10, start["y"])
    page.mouse.down()
    page.mouse.move(end["x"] + 15, start["y"], steps=2)
    page.mouse.up()
    page.reload()
    assert charted(plot) == [[0.8, 0.7]]
    page.click("#periods button:text-is('Zoom out')")
    assert len(charted(plot)[0]) == 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
