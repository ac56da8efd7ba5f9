"""Scripts that do a replay's job with other tools. Each takes paths, and prints an AUC.

With groups, that is the mean of their AUCs.
"""

WITH_SCIKIT_LEARN = """
from sklearn import metrics
metrics.precision_recall_fscore_support(log.label, log.score > 0.5, average="binary")
metrics.average_precision_score(log.label, log.score)
print(metrics.roc_auc_score(log.label, log.score))
"""
ONLY_AUC_AND_F1 = """
from sklearn import metrics
metrics.f1_score(log.label, log.score > 0.5)
print(metrics.roc_auc_score(log.label, log.score))
"""
PANDAS = """
import sys, pandas as pd
path, columns = sys.argv[1], ["label", "score"]
if path.endswith("jsonl"):
    chunks = pd.read_json(path, lines=True, chunksize=500_000, dtype=False)
    log = pd.concat(chunk[columns] for chunk in chunks)
elif path.endswith("parquet"):
    log = pd.read_parquet(path, columns=columns)
else:
    log = pd.read_csv(path, usecols=columns)
"""
PANDAS_JOIN = """
import sys, pandas as pd
log = pd.read_csv(sys.argv[1], usecols=["id", "score"]).merge(pd.read_csv(sys.argv[2]), on="id")
"""

WITH_SCORS = """
import scors
log = log.select(pl.col("label").cast(pl.UInt8), "score").collect()
log.group_by("label", (pl.col("score") > 0.5).alias("decision")).len()
labels, scores = log["label"].to_numpy(), log["score"].to_numpy()
scors.average_precision(labels, scores)
print(scors.roc_auc(labels, scores))
"""
POLARS = """
import sys, polars as pl
scans = {"csv": pl.scan_csv, "parquet": pl.scan_parquet, "jsonl": pl.scan_ndjson}
log = scans[sys.argv[1].split(".")[-1]](sys.argv[1])
"""
POLARS_JOIN = """
import sys, polars as pl
log = pl.scan_csv(sys.argv[1]).join(pl.scan_csv(sys.argv[2]), on="id")
"""
POLARS_GROUPED = """
import sys, polars as pl
hour = pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%SZ").dt.truncate("1h")
label, flagged = pl.col("label"), pl.col("score") > 0.5
positives, ranks = label.sum(), (pl.col("score").rank() * label).sum()
groups = pl.scan_csv(sys.argv[1]).group_by(hour if sys.argv[2] == "hour" else sys.argv[2]).agg(
    auc=(ranks - positives * (positives + 1) / 2) / positives / (pl.len() - positives),
    f1=2 * (label * flagged).sum() / (positives + flagged.sum()),
)
print(groups.collect()["auc"].mean())
"""

_DUCKDB = '''
import statistics, sys, duckdb
query = """
    with bins as (
        select {group} as part, score, sum(label) as pos, sum(1 - label) as neg
        from {source} group by all
    ), ranked as (
        select *, sum(neg) over (partition by part order by score) - neg / 2 as below from bins
    )
    select sum(pos * below) / sum(pos) / sum(neg) as auc,
        2 * sum(pos) filter (score > 0.5) / (sum(pos) + sum(pos + neg) filter (score > 0.5)) as f1
    from ranked group by part
"""
duckdb.execute("set enable_progress_bar = false")
print(statistics.fmean(auc for auc, _ in duckdb.execute(query, sys.argv[1:]).fetchall()))
'''
DUCKDB_JOIN = _DUCKDB.format(group="true", source="read_csv(?) join read_csv(?) using (id)")


def duckdb_grouped(group: str) -> str:
    column = "date_trunc('hour', time)" if group == "hour" else group
    return _DUCKDB.format(group=column, source="read_csv(?, types = {'time': 'timestamp'})")
