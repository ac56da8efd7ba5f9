import pickle

import numpy as np
import pandas as pd
import pytest

import streameval as se
from streameval.logs import LogReader, LogSettings
from streameval.pipeline.board import Board
from streameval.pipeline.events import Changes
from streameval.pipeline.report import Reporter
from streameval.replay.spec import replay_spec
from tests.replay.helpers import NEW_YEAR, random_log


def board_of(log, every, joined=False):
    join = {"labels_from": "labels.csv", "id": "id"} if joined else {}
    spec = replay_spec(None, by="shop", window="5d", every=every, **join)
    board = Board(spec.counting, spec.task.make())
    for batch in filter(len, LogReader(log, LogSettings(time="time", by=("shop",)))):
        board.apply(Changes(board.encoder.of_log(batch)))
    return board


def report_of(board):
    return Reporter(board, None, True, ()).report()


def replayed(log, **flags):
    return se.replay_log(log, **flags).report().to_dict()


@pytest.mark.parametrize("joined", [False, True])
def test_pickled_parts_merge_to_the_whole(joined):
    log = random_log(1).sort_values("time")
    whole, merged = board_of(log, "1w", joined), board_of(log[:0], "1w", joined)
    for first in range(3):
        merged.absorb(pickle.loads(pickle.dumps(board_of(log[first::3], "1w", joined))))
    assert str(report_of(merged)) == str(report_of(whole))
    assert list(map(str, report_of(merged).periods)) == list(map(str, report_of(whole).periods))
    assert (merged.counts["accepted"], merged.counts["labelled"]) == (len(log), len(log.dropna()))
    thresholds = [each.totals().overall.roc_curve().thresholds for each in (merged, whole)]
    assert list(thresholds[0]) == list(thresholds[1])


def test_periods_of_rows_refuse_to_merge():
    with pytest.raises(se.InputError, match="order of the log"):
        board_of(random_log(2), 100).absorb(board_of(random_log(3), 100))


def test_too_many_periods_are_refused_before_any_is_made():
    rows = np.arange(100_001)
    log = pd.DataFrame({"time": NEW_YEAR + rows, "shop": rows % 900, "label": 1, "score": 0.9})
    assert len(replayed(log[:2000], every="100s")["periods"]) == 20
    for flags in ({"every": "1s"}, {"every": "100s", "by": "shop"}):
        with pytest.raises(se.InputError, match="more than 100,000 periods"):
            se.replay_log(log, **flags)
