import pytest

from streameval.logs.formats import detection
from streameval.replay import counting
from streameval.replay.join import partitions, runs, spill


@pytest.fixture
def small_batches(monkeypatch):
    """So that a short data frame arrives in many batches, and fills several pools and runs."""
    sliced = detection.sliced
    monkeypatch.setattr(detection, "sliced", lambda batches, _: sliced(batches, 70))
    monkeypatch.setattr(counting, "MAX_POOL", 200)
    monkeypatch.setattr(runs, "RUN_BYTES", 3000)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 3000)
    monkeypatch.setattr(spill, "IN_MEMORY", 3000)
