"""Warnings that come only after a long wait. The waits of every way run side by side, once for the whole module."""

import uuid
import warnings
from contextlib import ExitStack

import pytest

from linda_client import LindaWarning, Timeout, call, expr
from tests.rig.waiting import PATIENCE, background
from tests.rig.ways import WAYS

LONG = 11  # seconds; a wait is suspect after 10
BRIEF = 9
SLIPS = {"type": (int,), "length": (str, str), "notation": ("?x",)}


def wait_beside_a_miss(space, label, rest, timeout=LONG):
    space.out(label, "text")
    with pytest.raises(Timeout):
        space.in_(label, *rest, timeout=timeout)


def wait_with_a_misspelt_label(space, labels):
    space.out_many([(label, "text") for label in labels])
    with pytest.raises(Timeout):
        space.in_("reszie", "text", timeout=LONG)


def wait_for_unserved_evals(space):
    handles = [space.eval("n", call(abs, n)) for n in range(3)]
    with pytest.raises(Timeout):
        handles[0].result(timeout=LONG)


@pytest.fixture(scope="module")
def warnings_about(server):
    """The warnings that mention a way and a kind of wait, which each wait has in its space's name and its label."""
    run = uuid.uuid4().hex[:12]
    with ExitStack() as clients, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        waits = []
        for way in WAYS:
            client = clients.enter_context(way.connect(server.url))
            for kind, rest in (SLIPS | {"value": ("other",)}).items():
                label = f"{run}-{way}-{kind}"
                waits.append(background(wait_beside_a_miss, client.space(label), label, rest))
            for kind, timeout in [("brief", BRIEF), ("twice", LONG), ("twice", LONG)]:
                label = f"{run}-{way}-{kind}"
                waits.append(background(wait_beside_a_miss, client.space(label), label, (int,), timeout))
            for kind, labels in {"misspelt": ["other", "resize"], "unlike": ["other"]}.items():
                waits.append(background(wait_with_a_misspelt_label, client.space(f"{run}-{way}-{kind}"), labels))
            waits.append(background(wait_for_unserved_evals, client.space(f"{run}-{way}-call")))
            client.space(f"{run}-{way}-expr").eval(expr("1 + 1"))
        for wait in waits:
            wait.result(PATIENCE)
    messages = [str(warning.message) for warning in caught if warning.category is LindaWarning]
    return lambda way, kind: [message for message in messages if f"{run}-{way}-{kind}" in message]


def test_a_long_wait_beside_a_likely_slip_warns_once(warnings_about):
    for way in WAYS:
        assert [len(warnings_about(way, kind)) for kind in SLIPS] == [1, 1, 1]
        assert warnings_about(way, "value") == []


def test_evals_that_nobody_can_run_warn_once_with_the_remedy(warnings_about):
    for way in WAYS:
        (message,) = warnings_about(way, "call")
        assert "evaluators" in message
        assert warnings_about(way, "expr") == []


def test_a_long_wait_for_a_misspelt_label_shows_the_other_spelling(warnings_about):
    for way in WAYS:
        (message,) = warnings_about(way, "misspelt")
        assert message.endswith('field 0 is "resize", not "reszie"; is one of them misspelt?')
        assert warnings_about(way, "unlike") == []


def test_a_shorter_wait_does_not_warn(warnings_about):
    assert [warnings_about(way, "brief") for way in WAYS] == [[]] * len(WAYS)


def test_a_second_wait_for_the_same_template_does_not_warn_again(warnings_about):
    assert [len(warnings_about(way, "twice")) for way in WAYS] == [1] * len(WAYS)
