from functools import partial
from math import inf

from linda.space.clock import Timers, fire


def test_timers_ring_by_time_then_by_age_and_cancelled_ones_never():
    timers, rung = Timers(), []
    handles = {n: timers.at(n % 7, partial(rung.append, n)) for n in range(1000)}
    for n, handle in handles.items():
        if n % 10:
            timers.cancel(handle)
    for now in (3, 6):
        while timer := timers.pop_due(now):
            fire(timer)
        assert rung == sorted((n for n in range(0, 1000, 10) if n % 7 <= now), key=lambda n: n % 7)
    assert timers.next == inf
