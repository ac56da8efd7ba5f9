"""Tell what became of rows that have counted, and that a query no longer gives as they were.

- A row was *updated* if a recent one has its key. Without a key that is unique, it was if a recent
  row has its cursor, or if more of the missing rows' values come back than chance accounts for.
- Under `--id`, an update that only sets a label has been counted as a correction. Any other update
  leaves the counts wrong.
- The others were *deleted*. That is *retention* as far as it has taken half of the oldest rows.
- A row that is missing from elsewhere, and has no key, may have been either.
"""

import math
from dataclasses import dataclass

import numpy as np

from streameval.accumulators.bins import Bools, Ints
from streameval.monitor.sources.sql.counted import RowEntries
from streameval.monitor.sources.sql.cursor import NULL_PLACE
from streameval.monitor.sources.sql.hashes import KeyKind
from streameval.monitor.sources.sql.sweep import Missing

# How unlikely by chance the evidence of updates must be. While a table has all its rows, a mistake
# only makes the monitor count afresh; later it would stop it.
_CHANCE_IF_WHOLE, _CHANCE_OTHERWISE = 0.05, 1e-9


@dataclass(frozen=True)
class Fates:
    """Each field tells for the missing rows whether that became of them."""

    relabelled: Bools
    updated: Bools
    retired: Bools
    deleted: Bools
    unclear: Bools


def fates_of(
    missing: Missing,
    recent: RowEntries,
    kept: RowEntries,
    key_kind: KeyKind,
    *,
    is_whole: bool,
    former_predictions: Ints,
) -> Fates:
    """`recent` rows have counted since the last check, and `kept` are a sample of older ones.

    `is_whole` says that no row was known to be deleted before. Just after a change of columns,
    `former_predictions` has the recent rows' key XOR the hash of their prediction by the old ones.
    """
    entries = missing.entries
    has_key = key_kind == "option" or (key_kind == "column" and not _recurrence(recent, kept))
    returns = np.isin(entries["key"], recent["key"])
    relabelled = np.zeros(len(entries), np.bool_)
    if key_kind == "option":
        relabelled[returns] = _are_relabelled(entries[returns], recent, former_predictions)
    if has_key:
        updated = returns & ~relabelled
    else:
        updated = np.isin(entries["place"], recent["place"]) & (entries["place"] != NULL_PLACE)
        for group in (entries["gone"] == 0, entries["gone"] != 0):
            if _have_moved(entries[group & ~updated], recent, kept, is_whole=is_whole):
                updated |= group & returns
    is_left = ~relabelled & ~updated & (entries["gone"] == 0)
    retired = _retired(missing, is_left)
    others = is_left & ~retired
    is_clear = has_key or not len(recent)
    return Fates(relabelled, updated, retired, others & is_clear, others & (not is_clear))


def _are_relabelled(entries: RowEntries, recent: RowEntries, former_predictions: Ints) -> Bools:
    """Compare each entry with the last recent row that has its key."""
    ranked = recent[np.argsort(recent["key"], kind="stable")]
    later = ranked[ranked["key"].searchsorted(entries["key"], "right") - 1]
    is_same = later["prediction"] == entries["prediction"]
    is_same |= np.isin(entries["key"] ^ entries["prediction"], former_predictions)
    return np.asarray(is_same & (later["labelled"] | ~entries["labelled"]))


def _recurrence(recent: RowEntries, kept: RowEntries, margin: float = 0) -> float:
    """Estimate how often a row has the key of a recent one by chance, plus `margin` deviations."""
    _, repeats = np.unique(recent["key"], return_counts=True)
    samples = [
        (int(repeats[repeats > 1].sum()), len(recent)),
        (int(np.isin(kept["key"], recent["key"]).sum()), len(kept)),
    ]
    shares = [(hits + margin * math.sqrt(hits)) / size for hits, size in samples if size]
    return max([*shares, margin**2 / (10 + len(recent) + len(kept))])


def _have_moved(
    entries: RowEntries, recent: RowEntries, kept: RowEntries, *, is_whole: bool
) -> bool:
    """Tell whether the keys of these entries come back more often than by chance."""
    if not (returned := int(np.isin(entries["key"], recent["key"]).sum())):
        return False
    if is_whole and (
        not entries["labelled"].any()
        or np.array_equal(np.sort(entries["key"]), np.sort(recent["key"]))
    ):
        return True
    share, chance = returned / len(entries), _recurrence(recent, kept, 0.5 if is_whole else 4)
    if share <= chance:
        return False
    divergence = share * math.log(share / chance)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - chance))
    bound = math.exp(-len(entries) * divergence)  # Chernoff's, on the binomial's tail
    return bound < (_CHANCE_IF_WHOLE if is_whole else _CHANCE_OTHERWISE)


def _retired(missing: Missing, is_deleted: Bools) -> Bools:
    """Find the deleted rows in the run of oldest rows that keeps losing at least half."""
    is_placed = is_deleted & (missing.entries["place"] != NULL_PLACE)
    lead = is_placed.cumsum() - missing.kept_before
    slack = 2 + int(is_placed.sum()) // 10
    has_ended = np.logical_or.accumulate(is_placed & (lead < -slack))
    in_run = np.flatnonzero(is_placed & (lead >= 0) & ~has_ended)
    if not len(in_run):
        return np.zeros_like(is_deleted)
    return np.asarray(
        is_deleted & (missing.entries["place"] <= missing.entries["place"][in_run[-1]])
    )
