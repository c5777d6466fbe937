import os
from types import SimpleNamespace

import pytest

from linda.cli.serve import _Wakefulness
from linda.wire import busy_wait
from linda.wire.busy_wait import BusyWait

pytestmark = pytest.mark.skipif(
    not hasattr(os, "sched_yield"), reason="this system cannot give way, so it always sleeps"
)

LENGTH = 500e-6


class Core:
    """Giving way takes `turn` seconds."""

    now = 0.0
    turn = 1e-6

    def give_way(self):
        self.now += self.turn

    def wait(self, watch, answer_after):
        """Returns the seconds spent awake, and whether the answer came in them."""
        began = self.now
        awake = watch.begin()
        while awake and self.now - began < answer_after:
            awake = watch.goes_on()
        return self.now - began, awake


@pytest.fixture
def core(monkeypatch):
    core = Core()
    monkeypatch.delenv("LINDA_BUSY_WAIT", raising=False)
    monkeypatch.setattr(busy_wait, "monotonic", lambda: core.now)
    monkeypatch.setattr(busy_wait, "_give_way", core.give_way)
    return core


def test_quick_answers_are_all_awaited_though_a_slow_one_comes_now_and_then(core):
    watch = BusyWait(LENGTH)
    caught = [core.wait(watch, 1 if number % 100 == 99 else 50e-6)[1] for number in range(1000)]
    assert sum(caught) == 990


@pytest.mark.parametrize(("turn", "answer_after"), [(5e-6, 1), (0.004, 50e-6)], ids=["sparse traffic", "a busy core"])
def test_waste_is_ten_microseconds_a_wait(core, turn, answer_after):
    watch, core.turn = BusyWait(LENGTH), turn
    wasted = sum(core.wait(watch, answer_after)[0] for _ in range(10_000))
    assert wasted / 10_000 == pytest.approx(10e-6, rel=0.05)


def test_busy_waits_come_back_after_a_freeze(core):
    watch, core.turn = BusyWait(LENGTH), 3600
    core.wait(watch, 50e-6)
    core.turn = 1e-6
    caught = [core.wait(watch, 50e-6)[1] for _ in range(2100)]
    assert not any(caught[:1900])
    assert all(caught[-50:])


def test_the_environment_can_forbid_them(core, monkeypatch):
    monkeypatch.setenv("LINDA_BUSY_WAIT", "0")
    watch = BusyWait(LENGTH)
    assert {core.wait(watch, 50e-6) for _ in range(100)} == {(0, False)}


def test_a_servers_loop_sleeps_again_after_its_last_reply(core):
    ready = []
    wakefulness = _Wakefulness(SimpleNamespace(call_soon=ready.append))
    for _ in range(5):
        wakefulness.prolong()
        assert len(ready) == 1
        ready.pop()()
    last_reply = core.now
    while ready and core.now < 1:
        ready.pop()()
    assert core.now - last_reply == pytest.approx(100e-6, rel=0.05)
