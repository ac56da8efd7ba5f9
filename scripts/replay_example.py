"""Replay the sample log from Python: by segment, in periods of 250 rows, and with a gate."""

from pathlib import Path

import streameval as se


def main() -> None:
    log = Path(__file__).with_name("sample_log.csv")
    result = se.replay_log(log, by="ip_in_url", every=250, require="roc_auc >= 0.9")
    print(f"{result.rows['used']:,} of {result.rows['read']:,} rows were used.")

    for period in result.report().periods or ():
        print(f"AUC from row {period.period.first_row:,}: {period.metrics['roc_auc']:.3f}")

    # The evaluator answers questions that the report does not.
    point = result.evaluator.overall.best_threshold("precision", min_recall=0.95)
    print(f"To catch 95% of the phishing pages, flag scores above {point.threshold:.3f}.")
    print("Gate:", "; ".join(result.failures) or "passed")


if __name__ == "__main__":
    main()
