"""The segments of past periods stay packed until they are read or changed."""

import numpy as np

import streameval as se
from streameval.monitor.store import archive, snapshots
from tests.monitor.pieces import Wall

NOW, DAY, SIZE = 1_800_000_000, 86_400, 200
IDS = np.arange(SIZE)
TIMES, SCORES = NOW - IDS % 5 * DAY, np.random.default_rng(0).random(SIZE)


def opened(**options):
    return se.Monitor(se.BinaryEvaluator(), by="shop", wait="30d", clock=Wall(NOW), **options)


def test_they_take_late_labels_across_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_MANY_CELLS", 1)
    monkeypatch.setattr(archive.Archive, "_is_snapshot_due", lambda *_: True)
    steps = [
        lambda m: m.log_predictions(IDS, SCORES, time=TIMES, segment={"shop": IDS % 9}),
        lambda m: m.log_labels(IDS[::2], SCORES[::2] > 0.3),
        lambda m: m.log_labels(IDS[4::5], SCORES[4::5] < 0.6),
        lambda m: m.forget(3),
    ]
    with opened() as whole:
        for step in steps:
            with opened(state=tmp_path) as restarted:
                for monitor in (whole, restarted):
                    step(monitor)
                    monitor.flush()
                periods = [each.report().to_dict()["periods"] for each in (whole, restarted)]
                assert periods[0] == periods[1]


def test_a_start_unpacks_none(tmp_path, monkeypatch):
    with opened(state=tmp_path) as monitor:
        monitor.log_predictions(IDS, SCORES, time=TIMES, segment={"shop": IDS % 9})
    decode, dumps = snapshots.decode, []
    monkeypatch.setattr(snapshots, "decode", lambda data: dumps.append(decode(data)) or dumps[-1])
    with opened(state=tmp_path) as monitor:
        assert not any("all" in dump for dump in dumps)
        monitor.report().to_dict()
        assert sum("all" in dump for dump in dumps) >= 5
