"""The plots, the page and the dashboard of a comparison."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

import streameval as se
from tests.browser import charted, drawn, texts, violations
from tests.cli.conftest import run  # noqa: F401
from tests.monitor.served import fetch, log_all

RNG, SIZE, DAY = np.random.default_rng(0), 3000, 86_400
COUNTRIES = ["DE", "FR", "<b>US</b>"]


def make_log():
    """Over three days the candidate is the better model, except in FR."""
    truths, noise = RNG.random(SIZE) < 0.4, RNG.normal(size=(2, SIZE))
    countries, days = np.resize(COUNTRIES, SIZE), np.arange(SIZE) * 3 // SIZE
    gains = np.where(countries == "FR", 0.2, 3.0)
    return pd.DataFrame(
        {
            "label": truths.astype(int),
            "old": expit(noise[0] + 1.2 * truths - 0.6).round(3),
            "new": expit(noise[1] + gains * (truths - 0.5)).round(3),
            "country": countries,
            "time": (time.time() // DAY - 3 + days) * DAY + np.arange(SIZE),
            "arm": RNG.choice(["a", "b"], SIZE),
        }
    )


LOG = make_log()


def auc(rows, model):
    return sk.roc_auc_score(rows.label, rows[model])


def figures(baseline, candidate):
    return [f"{baseline:.4f}", f"{candidate:.4f}", f"{candidate - baseline:+.4f}"]


def row(page, section, name):
    """The two values and their difference, then the interval, and then the verdict."""
    cells = page.locator(f"#{section} tr[data-key='{name}'] td")
    diff, interval = cells.nth(3).locator("> *").all_text_contents()
    _, baseline, candidate, *_, verdict = cells.all_text_contents()
    return [baseline, candidate, diff], interval, verdict


@pytest.fixture
def replayed(open_page, tmp_path):
    def replayed(log, width=1280, **options):
        log.to_csv(tmp_path / "log.csv", index=False)
        parts = {"by": "country", "time": "time", "every": "1d"}
        result = se.replay_log(tmp_path / "log.csv", html=tmp_path / "a.html", **parts, **options)
        return open_page((tmp_path / "a.html").as_uri(), width), result.report().to_dict()

    return replayed


def test_a_comparison_plots_both_models():
    duel = se.Comparison()
    assert "no samples" in duel.plot.roc().layout.annotations[0].text
    duel.update_many(LOG.label[:200], LOG.old[:200], LOG.new[:200])
    lines = [trace for trace in duel.plot.roc().data if trace.showlegend]
    for line, name, model in zip(lines, ("Baseline", "Candidate"), ("old", "new"), strict=True):
        assert line.name == f"{name} (AUC {auc(LOG[:200], model):.4f})"
        assert sk.auc(line.x, line.y) == pytest.approx(auc(LOG[:200], model))
    for figure in (duel.plot.pr(), duel.plot.det(), duel.plot.calibration()):
        assert [t.name.split()[0] for t in figure.data if t.showlegend] == ["Baseline", "Candidate"]
    with pytest.raises(se.InputError, match=r"candidate\.plot\.confusion\(\)"):
        duel.plot.confusion()


def test_a_shown_comparison_is_saved_whole_and_drawn(run):  # noqa: F811
    duel = se.Comparison()
    duel.update_many(LOG.label[:200], LOG.old[:200], LOG.new[:200])
    duel.save("duel.seval")
    run("show duel.seval --save again.seval --html duel.html")
    assert se.load("again.seval").report().to_dict() == duel.report().to_dict()
    assert f"Candidate (AUC {auc(LOG[:200], 'new'):.4f})" in Path("duel.html").read_text("utf-8")


def test_the_dashboard_says_when_a_segment_meets_the_whole_baseline():
    baseline = se.BinaryEvaluator()
    baseline.update_many(LOG.label, LOG.old)

    def page(**trust):
        with se.Monitor(se.BinaryEvaluator(**trust), by="country", baseline=baseline) as monitor:
            log_all(monitor, [True, False], [0.9, 0.2], segment={"country": "FR"})
            with monitor.serve() as url:
                return json.loads(fetch(f"{url}page.json?where=country%3DFR")[2])

    assert "the baseline is in doubt" in page()["sections"][0]["verdict"]
    data = page(trust="baseline")
    assert "The baseline is not kept by 'country', so all of it is compared." in data["warnings"]
    assert "on 2 cases against 3,000" in data["sections"][0]["verdict"]


@pytest.mark.slow
def test_a_file_has_the_verdict_both_curves_and_every_part(replayed):
    page, report = replayed(LOG, score="old", challenger="new")
    assert page.inner_text(".verdict").startswith("The candidate (new) is better than")
    low, high = report["comparison"]["metrics"]["roc_auc"]["interval"]
    whole = figures(auc(LOG, "old"), auc(LOG, "new"))
    assert row(page, "comparison", "ROC AUC") == (whole, f"{low:+.4f} to {high:+.4f}", "better")
    assert texts(page, "#both .legendtext")[:2] == [
        f"Baseline (AUC {whole[0]})",
        f"Candidate (AUC {whole[1]})",
    ]
    assert page.inner_text("#explorer h2") == "The baseline"

    french = LOG[LOG.country == "FR"]
    assert texts(page, "#compared-segments td:first-child")[0] == "FR"
    assert row(page, "compared-segments", "FR")[::2] == (
        figures(auc(french, "old"), auc(french, "new")),
        "worse",
    )
    assert "<b>US</b>" in page.inner_text("#compared-segments")
    assert "3 segments are as many separate tests" in page.inner_text("#compared-segments")
    assert page.locator("#compared-periods tr.better").count() == 3
    assert not violations(page)

    page.select_option("#compared-segments select", "recall")
    recalls = (sk.recall_score(french.label, french[model] > 0.5) for model in ("old", "new"))
    page.click("#compared-segments a:text('FR')")
    page.reload()
    assert row(drawn(page), "compared-segments", "FR")[0] == figures(*recalls)
    gains = [auc(day, "new") - auc(day, "old") for _, day in french.groupby(french.time // DAY)]
    assert charted(page.locator("#periods .plot").first) == [pytest.approx(gains, abs=0.011)]


@pytest.mark.slow
def test_two_arms_on_a_narrow_dark_screen(replayed):
    log = LOG.assign(served=LOG.new.where(LOG.arm == "b", LOG.old))
    page, _ = replayed(log, 390, score="served", baseline="arm=a")
    page.emulate_media(color_scheme="dark")
    arms = [rows for _, rows in log.groupby("arm")]
    assert row(page, "comparison", "ROC AUC")[0] == figures(*(auc(a, "served") for a in arms))
    assert f"{len(arms[1]):,} cases against {len(arms[0]):,}" in page.inner_text(".verdict")
    assert page.inner_text("#explorer h2") == "All rows"
    assert not violations(page)
    overflows = "nodes => nodes.filter((node) => node.scrollWidth > node.clientWidth).length"
    assert page.locator("html, .differences .scrolling").evaluate_all(overflows) == 0


@pytest.mark.slow
def test_classes_are_compared_by_accuracy(replayed):
    names = np.array(["cat", "dog"])
    log = LOG.assign(label=names[LOG.label], old=names[1 * (LOG.old > 0.5)])
    log["new"] = np.where(LOG.new > 0.6, "dog", np.where(LOG.new > 0.5, "fox", "cat"))
    page, _ = replayed(log, task="multiclass", prediction="old", challenger_prediction="new")
    accuracies = (sk.accuracy_score(log.label, log[model]) for model in ("old", "new"))
    assert row(page, "comparison", "Accuracy")[0] == figures(*accuracies)
    assert page.inner_text("#periods h3 >> nth=0") == "Accuracy, candidate less baseline"
    page.click("#classes a:text('cat')")
    assert "less baseline" not in page.inner_text("#periods")  # that is of all classes


@pytest.mark.slow
def test_an_alert_on_a_difference_leads_to_that_difference(open_page):
    options = {"by": "country", "windows": "10d", "alerts": "roc_auc_diff < 0 by country"}
    with se.Monitor(se.BinaryEvaluator(), every="1d", **options) as monitor:
        for case in LOG.itertuples():
            where = {"segment": {"country": case.country}, "time": case.time}
            monitor.log_prediction(case.Index, case.old, challenger=case.new, **where)
            monitor.log_label(case.Index, case.label, time=case.time)
        with monitor.serve() as url:
            page = open_page(url)
            whole = figures(auc(LOG, "old"), auc(LOG, "new"))
            assert row(page, "compared-windows", "Last 10d")[::2] == (whole, "better")
            assert "anytime interval" in page.inner_text(".verdict")

            page.click("#alerts .firing a")
            plot = drawn(page).locator("#periods .plot").first
            assert page.inner_text("#periods h2") == "Over time: country=FR"
            assert plot.locator(".annotation").all_text_contents() == ["limit 0"]
            assert max(charted(plot)[0]) < 0
            assert page.inner_text(".verdict").startswith("The candidate is worse")
            french = auc(LOG[LOG.country == "FR"], "new")
            assert f"Candidate (AUC {french:.4f})" in texts(page, "#both .legendtext")
            assert not violations(page)
            page.close()
