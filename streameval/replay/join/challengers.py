"""Give predictions their challengers from a second log of the same cases.

- The first of the challenger's rows with an id stands, and any further one is a `duplicate`.
- It is `matched` to the prediction that stands with that id, whatever their times.
- If an id has come back after its wait, nothing tells which case is meant: the row is `ambiguous`.
- Both models are judged by the first log's label. One that the second log contradicts is counted.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from streameval.accumulators import sparse
from streameval.pipeline.events import Events, concatenated
from streameval.pipeline.join.matching import NOWHERE


def with_challengers(
    answers: Events, predictions: Events, challengers: Events, counts: Counter[str]
) -> Events:
    """Of all the events with some numbered ids. The `answers` mark the predictions left out."""
    if challengers.ids is None or not len(challengers):
        return answers
    ids = challengers.ids[:0] if predictions.ids is None else predictions.ids
    id_count, stands = 1 + max(ids.max(initial=0), challengers.ids.max()), ~answers.are_filtered
    first_rows = np.full(id_count, NOWHERE)
    first_rows[challengers.ids[::-1]] = np.arange(len(challengers))[::-1]  # the last write stands
    is_given = first_rows != NOWHERE
    cases = np.bincount(ids[stands], minlength=id_count)
    is_known = np.bincount(ids, minlength=id_count) > 0
    rows = np.where(stands & (cases[ids] == 1), first_rows[ids], NOWHERE)
    model, are_few = challengers.challenger, sparse.is_wasteful(len(challengers), len(rows))
    if are_few and model and model.scores is not None and model.width > 1:  # so multiclass
        model = replace(model, scores=sparse.as_sparse(model.scores))
    given = replace(challengers, ids=None, challenger=model)
    theirs = concatenated([given, Events(1)])[rows]  # NOWHERE is blank
    found = {
        "matched_challengers": rows != NOWHERE,
        "ambiguous_challengers": is_given & (cases > 1),
        "filtered_challengers": is_given & is_known & (cases == 0),
        "unmatched_challengers": is_given & ~is_known,
    }
    if predictions.labels is not None and theirs.labels is not None:
        differs = predictions.labels[:, 0] != theirs.labels[:, 0]
        found["contradicted"] = differs & predictions.labelled & theirs.labelled
    counts.update({fate: int(np.count_nonzero(marks)) for fate, marks in found.items()})
    counts["duplicate_challengers"] += len(challengers) - int(np.count_nonzero(is_given))
    return replace(answers, challenger=theirs.challenger)
