"""`result.plot`, and above all its `over_time`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

import streameval as se
from tests.reports.samples import ODD_NAMES, frame


def lines_of(figure):
    return {trace.name: trace for trace in figure.data if trace.mode == "lines+markers"}


def note_of(figure):
    return figure.layout.title.subtitle.text.replace("<br>", " ")


def test_each_segment_has_its_line_and_its_band():
    log = frame()
    result = se.replay_log(log, by="shop", every="1w", tz="+02:00")
    figure = result.plot.over_time("recall")
    lines = lines_of(figure)
    assert list(lines) == ["All", "s0", "s1", "s2"]
    bands = [trace for trace in figure.data if trace.fill]
    table = result.to_pandas().dropna(subset="start").fillna({"shop": "All"})
    weeks = (log.time.dt.tz_localize(None) + pd.Timedelta("2h")).dt.to_period("W")
    for (name, line), band in zip(lines.items(), bands, strict=True):
        groups = log[(log.shop == name) | (name == "All")].groupby(weeks)
        assert line.x == tuple(week.start_time.isoformat() for week, _ in groups)
        assert line.y == pytest.approx([recall_score(g.label, g.score > 0.5) for _, g in groups])
        rows = table[table.shop == name]
        assert band.y == (*rows["recall.low"], *rows["recall.high"][::-1], None)


def test_a_line_breaks_where_there_is_no_value():
    log = frame()
    day = log.time.dt.day
    log = log[(day != 18) & ~((day == 20) & log.label)]
    figure = se.replay_log(log, every="1d").plot.over_time("recall")
    line, ticks = lines_of(figure)["All"], figure.data[-1]
    assert [x[:10] for x, y in zip(line.x, line.y, strict=True) if y is None] == [
        "2026-03-18",
        "2026-03-20",
    ]
    assert ticks.x == ("2026-03-20T00:00:00",)
    assert "no sample is positive" in ticks.hovertext[0]
    assert figure.data[0].y.count(None) == 3


def test_estimates_go_on_where_labels_are_still_to_come():
    log = frame(1500).assign(id=range(1500))
    labels = log.loc[log.label, ["id", "time", "label"]]
    labels["time"] += pd.to_timedelta(np.random.default_rng(0).random(len(labels)) * 4, unit="D")
    labels = labels[labels.time < log.time.max()]
    result = se.replay_log(
        log.drop(columns="label"), labels_from=labels, id="id", wait="5d", missing=0, every="3d"
    )
    lines, periods = lines_of(result.plot.over_time("recall")), result.report().periods
    assert lines["All"].y[-1] is None
    assert lines["All, estimated"].y[0] is None
    assert lines["All, estimated"].y[-1] == periods[-1].estimates.metrics["recall"]


def test_a_withheld_metric_is_not_drawn():
    log = frame().assign(score=lambda log: log.score * 100)
    with pytest.warns(UserWarning, match="threshold"):
        result = se.replay_log(log, every="1w")
    figure = result.plot.over_time("recall")
    assert not figure.data
    assert result.report().undefined["recall"] in figure.layout.annotations[0].text
    assert lines_of(result.plot.over_time("roc_auc"))


def test_of_many_segments_the_worst_are_drawn():
    log = frame(2000, shops=20)
    log.loc[log.shop == "s7", "score"] /= 2
    plot = se.replay_log(log, by="shop", every="1w").plot
    figure = plot.over_time("recall")
    names = list(lines_of(figure))
    assert (len(names), names[1]) == (7, "s7")
    assert "The 6 most clearly worse of 20 segments" in note_of(figure)
    assert list(lines_of(plot.over_time("n", segments=["s3", "s19"]))) == ["All", "s3", "s19"]
    assert list(lines_of(plot.over_time("flag_rate", segments=False))) == ["All"]


def test_names_are_shown_as_text():
    log = frame().assign(shop=ODD_NAMES[:2] * 300)
    figure = se.replay_log(log, by="shop", every=200).plot.over_time("recall")
    assert not any("<" in name or "%" in name for name in lines_of(figure))
    assert lines_of(figure)["All"].x == (1, 201, 401)


def test_one_class_of_several():
    log = frame().assign(label=lambda log: log.shop, prediction=["s0", "s1", "s2"] * 200)
    plot = se.replay_log(
        log.drop(columns="score"), task="multiclass", prediction="prediction", every=600
    ).plot
    wanted = recall_score(log.label == "s1", log.prediction == "s1")
    assert lines_of(plot.over_time("recall", for_class="s1"))["All"].y == (wanted,)
    with pytest.raises(se.InputError, match="recall_macro or recall_micro, or one class with"):
        plot.over_time("recall")
    with pytest.raises(se.InputError, match="no class 's9'; the classes are 's0'"):
        plot.over_time("recall", for_class="s9")


@pytest.mark.parametrize(
    ("key", "settings", "cause"),
    [
        ("recal", {}, "did you mean recall"),
        (None, {}, "there is no metric"),
        ("fbeta(2)", {}, r"ask for it with metric='fbeta\(2\)'"),
        ("recall_diff", {}, "needs a comparison"),
        ("recall", {"segments": ["s9"]}, "no segment 's9'; the segments are 's0'"),
        ("recall", {"for_class": 1}, "needs a multiclass"),
    ],
)
def test_what_cannot_be_drawn_is_refused(key, settings, cause):
    with pytest.raises(se.InputError, match=cause):
        se.replay_log(frame(), by="shop", every="1w").plot.over_time(key, **settings)


def test_without_periods_it_says_where_they_come_from():
    for source in (se.replay_log(frame()), se.BinaryEvaluator()):
        with pytest.raises(se.InputError, match="they come from every="):
            source.plot.over_time("recall")


@pytest.mark.parametrize("by", [None, "shop"])
def test_a_replay_has_the_other_plots_too(by, tmp_path):
    log = frame().assign(other=lambda log: log.score**2)
    plot = se.replay_log(log, by=by, every="1w", challenger="other").plot
    names = [trace.name.split()[0] for trace in plot.roc().data if trace.showlegend]
    assert names == ["Baseline", "Candidate"]
    assert plot.confusion().data == se.replay_log(log).evaluator.plot.confusion().data
    assert note_of(plot.over_time("recall")).startswith("Of the baseline.")
    plot.write_html(tmp_path / "page.html")
    assert "2026-03-23T00:00:00Z" in (tmp_path / "page.html").read_text("utf-8")
