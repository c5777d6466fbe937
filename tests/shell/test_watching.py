"""`watch` in a process of its own, while events happen elsewhere."""

import signal

from tests.rig.programs import Process, unix_only
from tests.rig.waiting import until


def subscribed(space):
    until(lambda: space.stats()["subscriptions"])


def test_each_event_is_printed_as_it_happens(command, space):
    with Process(*command, "-c", 'watch job(?n) on ["out", "in"] limit 2; print n') as shell:
        subscribed(space)
        space.out("job", 1)
        assert shell.line() == '("job", 1)'
        space.in_("job", 1)
        assert (shell.output(), shell.stderr) == (['("job", 1)', "1"], "")


def test_a_gap_is_a_warning_and_the_watch_goes_on(command, space):
    with Process(*command, "-c", "watch buffer 1 limit 2") as shell:
        subscribed(space)
        space.publish_many((n,) for n in range(5))
        until(lambda: "missed 4 events" in shell.stderr)
        space.publish("after")
        assert shell.output() == ["(0)", '("after")']


@unix_only
def test_ctrl_c_ends_the_watch_and_its_subscription(command, space):
    with Process(*command, "-c", "watch") as shell:
        subscribed(space)
        shell.signal(signal.SIGINT)
        assert (shell.output(130), shell.stderr) == ([], "")
    until(lambda: not space.stats()["subscriptions"])


def test_a_tuple_that_does_not_fit_its_class_is_an_error(shell):
    status, _, errors = shell("-c", 'advertise Seen(badge:int); publish Seen("x")')
    assert status == 2
    assert "badge" in errors[0]
