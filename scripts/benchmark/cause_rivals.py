"""Run sliceline or NannyML on logs: python cause_rivals.py TOOL SINCE LOG...

It is for the interpreter that has those tools, and imports nothing of this project. For each log it
prints a line of JSON with the seconds of CPU and what was found.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd

OWN = ["time", "label", "score"]
UNIQUE = ["email"]  # which neither tool can take


def with_sliceline(log: pd.DataFrame, since: int) -> list[int]:
    """Return the rows of its first slice among the later frauds, with numbers in deciles."""
    from sliceline.slicefinder import Slicefinder

    binned = log.drop(columns=OWN + UNIQUE)
    for name, column in binned.items():
        if column.dtype.kind in "if" and column.nunique() > 10:
            column = pd.qcut(column, 10, labels=False, duplicates="drop")
        binned[name] = pd.factorize(column, use_na_sentinel=False)[0]
    cases = (log.time >= since) & (log.label == 1)
    finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=10, verbose=False)
    finder.fit(binned[cases].to_numpy(), (log.score[cases] <= 0.5).to_numpy(float))
    if not len(finder.top_slices_):
        return []
    rows = np.ones(len(log), bool)
    for name, value in zip(binned, finder.top_slices_[0], strict=True):
        if value is not None:
            rows &= binned[name] == value
    return np.flatnonzero(rows).tolist()


def with_nannyml(log: pd.DataFrame, since: int) -> list[str]:
    """Return the columns whose drift or missing values alert in most of the later weeks."""
    import nannyml

    names = list(log.columns.drop(OWN + UNIQUE))
    after, size = log.time >= since, int((log.time < log.time.min() + 7 * 86_400).sum())
    texts = [name for name in names if log[name].dtype.kind not in "if"]
    log = log.astype(dict.fromkeys(texts, str)).astype(dict.fromkeys(texts, "category"))
    found = set()
    for kind in (nannyml.UnivariateDriftCalculator, nannyml.MissingValuesCalculator):
        calculator = kind(column_names=names, chunk_size=size).fit(log[~after])
        table = calculator.calculate(log[after]).filter(period="analysis").to_df()
        found |= {key[0] for key in table if key[-1] == "alert" and table[key].mean() > 0.5}
    return sorted(found)


def main() -> None:
    tool, since, *paths = sys.argv[1:]
    warnings.simplefilter("ignore")
    find = {"sliceline": with_sliceline, "nannyml": with_nannyml}[tool]
    __import__(tool)
    for path in paths:
        start = time.process_time()
        found = find(pd.read_parquet(path), int(since))
        print(json.dumps({"seconds": time.process_time() - start, "found": found}), flush=True)


if __name__ == "__main__":
    main()
