"""A report's `comparison`: how it is made, and how it is shown from `Report.to_dict()`."""

import math
from collections.abc import Iterable, Iterator, Sequence

from streameval.metrics.differences.contrast import Contrast, compared_keys
from streameval.metrics.differences.inference import LEAST_EVIDENCE
from streameval.metrics.intervals import DEFAULT_LEVEL
from streameval.reports.tables import (
    Data,
    Table,
    TextBlock,
    amount,
    number,
    period_names,
    segment_name,
)

SHOWN = ("accuracy", "precision", "recall", "specificity", "f1", "roc_auc", "log_loss", "brier")
_TOO_EARLY = f"an anytime interval needs {LEAST_EVIDENCE} cases of each class"


def described(
    contrast: Contrast, further: Iterable[str] = (), *, anytime: bool, only: Sequence[str] = ()
) -> Data:
    """With the usual metrics and the `further` ones, or `only` some of those."""
    keys = [key for key in compared_keys(contrast.task, further) if key in only or not only]
    diffs = {key: contrast.diff(key, anytime=anytime) for key in keys}
    baseline_n, n = contrast.sizes
    return {
        "paired": contrast.is_paired,
        "n": n,
        **({} if contrast.is_paired else {"baseline_n": baseline_n}),
        "anytime": anytime,
        "metrics": {
            key: {"diff" if name == "value" else name: value for name, value in vars(diff).items()}
            for key, diff in diffs.items()
        },
        "undefined": {
            key: contrast.why_undefined(key) if math.isnan(diff.interval[0]) else _TOO_EARLY
            for key, diff in diffs.items()
            if math.isnan((diff.anytime_interval if anytime else diff.interval)[0])
        },
    }


def thresholds(contrast: Contrast) -> Data:
    """Of binary models. It is None for one whose decisions were made otherwise."""
    return {
        f"{role}_threshold": side.threshold if side.follows_threshold() else None
        for role, side in zip(("baseline", "candidate"), contrast.sides, strict=False)
    }


def many_tests(parts: int, kind: str) -> str:
    return (
        f"The verdicts of the {parts:,} {kind} are as many separate tests of each metric. Between "
        "equal models up to 1 in 20 names a winner, so take a lone one as a lead and no more."
    )


def deciding_interval(comparison: Data, key: str) -> tuple[float, float]:
    """The one that verdicts and rules go by, with NaN for ends that are undefined."""
    ends = comparison["metrics"][key]["anytime_interval" if comparison["anytime"] else "interval"]
    low, high = (math.nan if end is None else end for end in ends)
    return low, high


def lead_key(comparison: Data) -> str:
    """The metric that stands for a comparison."""
    return "accuracy" if comparison["metrics"].get("roc_auc", {}).get("diff") is None else "roc_auc"


def shown_keys(data: Data) -> list[str]:
    """The headline metrics, and those that were asked for by name or by a gate."""
    usual, metrics = compared_keys(data["task"]), data["comparison"]["metrics"]
    gated = {gate["rule"].split()[0] for gate in data.get("gates", ())}
    return [key for key in metrics if key in SHOWN or key not in usual or f"{key}_diff" in gated]


def signed(value: float | None) -> str:
    """
    >>> signed(0.25), signed(-0.00002), signed(0.0), signed(None)
    ('+0.2500', '-2.0e-05', '0.0000', '-')
    """
    return f"+{number(value)}" if value and value > 0 else number(value and value + 0.0)


def ends(comparison: Data, key: str) -> str:
    low, high = deciding_interval(comparison, key)
    return "" if math.isnan(low) else f"{signed(low)} to {signed(high)}"


def p_value(value: float | None) -> str:
    """
    >>> p_value(0.02718), p_value(3.16e-06), p_value(0.0), p_value(1.0)
    ('0.027', '3.2e-06', '<1e-300', '1')
    """
    return "-" if value is None else "<1e-300" if value < 1e-300 else f"{value:.2g}"


def interval_name(comparison: Data) -> str:
    return f"{DEFAULT_LEVEL:.0%} {'anytime ' * comparison['anytime']}interval"


def verdict(data: Data) -> str:
    """In a sentence, and in a second one if other headline metrics say otherwise."""
    comparison = data["comparison"]
    found = comparison["metrics"][key := lead_key(comparison)]
    baseline, candidate = (
        f"the {role}" + (f" ({name})" if (name := comparison.get(f"{role}_name")) else "")
        for role in ("baseline", "candidate")
    )
    if found["diff"] is None:
        return f"There is no verdict, because {comparison['undefined'][key]}."
    claim = f"{candidate} is {found['verdict']} than {baseline}"
    if found["verdict"] == "undecided":
        claim = f"it is undecided whether {candidate} is better than {baseline}"
    cases = f"{comparison['n']:,} case{'s' * (comparison['n'] != 1)}"
    cases += (
        " that both judged" if comparison["paired"] else f" against {comparison['baseline_n']:,}"
    )
    interval = ends(comparison, key)
    doubt = f"{interval_name(comparison)} {interval}" if interval else "too few for an interval"
    others = [
        f"{side} in {', '.join(keys)}"
        for side in ("better", "worse")
        if side != found["verdict"]
        and (keys := [k for k in shown_keys(data) if comparison["metrics"][k]["verdict"] == side])
    ]
    return (
        f"{claim[0].upper()}{claim[1:]}: its {key} is {number(found['candidate'])} against "
        f"{number(found['baseline'])}, {signed(found['diff'])} ({doubt}), on {cases}."
        + (f" It is {', and '.join(others)}." if others else "")
    )


def metrics_table(data: Data) -> Table:
    comparison = data["comparison"]
    rows = [
        [
            key,
            number(found["baseline"]),
            number(found["candidate"]),
            signed(found["diff"]),
            ends(comparison, key),
            p_value(found["p_value"]),
            found["verdict"],
        ]
        for key in shown_keys(data)
        if (found := comparison["metrics"][key])["diff"] is not None
    ]
    p_name = "p, one look" if comparison["anytime"] else "p"
    header = ["compared", "baseline", "candidate", "diff", interval_name(comparison), p_name]
    return Table([*header, "verdict"], rows, "<>>><><")


def opening(data: Data) -> list[TextBlock]:
    """What a report starts with."""
    if (comparison := data.get("comparison")) is None:
        return []
    table = metrics_table(data)
    lines = caveats(data)
    if data["n"]:
        lines.append(f"The report below is of {reported_side(comparison)}.")
    return [[verdict(data)], table if table.rows else [], lines]


def reported_side(comparison: Data) -> str:
    """Whose the report's own metrics are."""
    if comparison["paired"]:
        return "the baseline"
    return "all rows" if comparison.get("by_arm") else "the candidate"


def caveats(data: Data) -> list[str]:
    """What was not tested, which cases were left out, and where the models decide unalike."""
    comparison, reasons = data["comparison"], dict[str, list[str]]()
    for key in shown_keys(data) if metrics_table(data).rows else ():
        if reason := comparison["undefined"].get(key):
            reasons.setdefault(reason, []).append(key)
    lines = [f"No test of {', '.join(keys)}, because {why}." for why, keys in reasons.items()]
    if alone := comparison.get("baseline_only"):
        lines.append(f"Left out for having no challenger: {alone:,} of the labelled cases.")
    own, theirs = (comparison.get(f"{role}_threshold") for role in ("baseline", "candidate"))
    if own != theirs:
        lines.append(
            f"The baseline is positive {_decision(own)}, and the candidate {_decision(theirs)}."
        )
    return lines


def _decision(threshold: float | None) -> str:
    return "as it was decided" if threshold is None else f"if score > {threshold!r}"


def part_tables(data: Data) -> Iterator[Table]:
    """For the windows, the segments and the periods."""
    if "comparison" not in data:
        return
    windows, segments, periods = (data.get(key) or () for key in ("windows", "segments", "periods"))
    groups = [
        ("window", list(windows), list(dict(windows).values())),
        (segments and ", ".join(segments[0]["segment"]), map(segment_name, segments), segments),
        ("period", period_names(periods), periods),
    ]
    key, header = lead_key(data["comparison"]), interval_name(data["comparison"])
    for title, names, parts in groups:
        rows = []
        for name, part in zip(names, parts, strict=True):
            if (own := part.get("comparison")) is not None:
                found = own["metrics"][key]
                values = (
                    number(found["baseline"]),
                    number(found["candidate"]),
                    signed(found["diff"]),
                )
                rows.append([name, amount(own["n"]), *values, ends(own, key), found["verdict"]])
        if rows:
            tests = "verdict" if len(rows) == 1 else f"verdict, 1 of {len(rows):,} tests"
            columns = [f"{key} by {title}", "n", "baseline", "candidate", "diff", header, tests]
            yield Table(columns, rows, "<>>>><<")


def columns(part: Data) -> Data:
    """Those that a part has in CSV."""
    if (comparison := part.get("comparison")) is None:
        return {}
    figures = {
        f"comparison.{key}": comparison[key] for key in ("n", "baseline_n") if key in comparison
    }
    for key, found in comparison["metrics"].items():
        low, high = found["anytime_interval" if comparison["anytime"] else "interval"]
        details = {"low": low, "high": high} | {
            name: found[name] for name in ("baseline", "candidate", "p_value", "verdict")
        }
        figures[f"{key}_diff"] = found["diff"]
        figures |= {f"{key}_diff.{name}": value for name, value in details.items()}
    return figures
