import time


def eventually(condition, patience=60):
    """Wait until `condition()` is true, and return it."""
    deadline, pause = time.monotonic() + patience, 0.005
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
        pause = min(1.3 * pause, 0.1)  # a condition may cost a whole report
    return result
