"""Waiting on conditions and on other threads."""

import threading
import time
from concurrent.futures import Future, wait

PATIENCE = 20  # seconds; only a failing test waits this long, so it can be generous to a busy machine


def until(condition, timeout=PATIENCE):
    """Call `condition` until it gives something true, and return that."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"the condition did not hold within {timeout} s"
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return outcome


def background(function, /, *args, **kwargs):
    """Call `function` in a thread that cannot keep the tests from ending, and give the future of its result."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def blocked(space, function, /, *args, **kwargs):
    """Like `background`, but return only once the call is waiting in `space`, so that calls queue in a known order."""
    before = space.stats()["waiters"]
    future = background(function, *args, **kwargs)
    until(lambda: future.done() or space.stats()["waiters"] > before)
    assert not future.done(), f"the call did not wait: it gave {future.exception() or future.result()!r}"
    return future


def stays_waiting(future):
    """Whether a call is unfinished a moment from now. A slow machine can hide a fault from this, but not fake one."""
    return not wait([future], timeout=0.05).done
