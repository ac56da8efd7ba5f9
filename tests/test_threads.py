"""Jobs that run ahead give their results, and their errors, in order."""

import threading
from functools import partial
from operator import length_hint

import pytest

from streameval.threads import ReadAhead, run_in_order


def test_results_keep_their_order_when_a_later_job_ends_first():
    second_ended = threading.Event()
    jobs = [partial(second_ended.wait, 30), second_ended.set]
    assert list(run_in_order("test", jobs, threads=2)) == [True, None]
    assert "streameval-test" not in {thread.name for thread in threading.enumerate()}


@pytest.mark.parametrize(("divisor", "error"), [(1, KeyError), (0, ZeroDivisionError)])
def test_earlier_jobs_come_before_an_error_in_making_one(divisor, error):
    def jobs():
        yield lambda: 7
        yield lambda: 1 / divisor
        raise KeyError

    results = run_in_order("test", jobs(), ahead=5)
    assert next(results) == 7
    with pytest.raises(error):
        list(results)


def test_only_so_many_jobs_are_made_ahead_and_none_past_a_pause():
    jobs = iter([int, int, int, None, float])
    results = run_in_order("test", jobs, ahead=1)
    next(results)
    assert length_hint(jobs) == 3
    next(results), next(results)
    assert list(jobs) == [float]


def test_a_cancelled_job_never_runs():
    released, ran = threading.Event(), []
    jobs = ReadAhead("test")
    jobs.start(released.wait)
    jobs.start(partial(ran.append, "cancelled"))
    assert not jobs.is_ready()
    jobs.cancel()
    jobs.start(partial(ran.append, "later"))
    released.set()
    jobs.take()
    jobs.stop()
    assert ran == ["later"]
