"""The client's routing, with no I/O."""

import pytest

from linda.wire import cbor, protocol
from linda_client._protocol.router import Flush, Open, Router
from linda_client._protocol.session import Call, ClientSession


@pytest.fixture
def router():
    seed = ClientSession("id", "name", 30, 2, 0)
    seed.node = "stays"
    router = Router(seed)
    assert hear_roster(router, 1, "stays", "goes") == [(Open, "goes")]
    return router


def hear(router, session, *replies):
    """Returns what the router then asks for."""
    session.received(cbor.dumps(replies), 0)
    assert session.needs_routing
    return [(type(action), action.session.node) for action in router.react(session, 0)]


def hear_roster(router, time, *nodes):
    return hear(router, router.sessions[0], [protocol.NO_CALL, protocol.ROSTER, {"nodes": nodes, "time": time}])


def take_by(session):
    return session.submit(Call("take", {"space": "s"}), 0)


def test_a_call_that_was_routed_to_a_node_as_it_left_goes_to_another(router):
    stays, goes = router.sessions
    hear_roster(router, 2, "stays")
    call = take_by(goes)
    assert [type(action) for action in router.tick(goes, 0)] == [Flush]
    assert call.via is stays


def test_a_take_is_given_back_though_the_node_that_answered_it_has_left(router):
    stays, goes = router.sessions
    call = take_by(goes)
    call.sent_on = 1
    goes.received(cbor.dumps([[call.id, protocol.DONE, "found"]]), 0)
    hear_roster(router, 2, "stays")
    assert [(undo.op, undo.via) for undo in router.abandon([call], 0)] == [("cancel", stays)]


def test_the_calls_for_a_place_are_handed_over_once_all_are_returned(router):
    old = router.sessions[0]
    old.revision = old.connection = 1
    first, second = take_by(old), take_by(old)
    first.sent_on = second.sent_on = 1
    assert hear(router, old, [second.id, protocol.MOVED, "new"]) == []
    assert hear(router, old, [first.id, protocol.MOVED, "new"]) == [(Open, "new"), (Flush, "new")]
    third = router.submit(Call("take", {"space": "s"}), 0)
    assert list(router.sessions[-1].calls.values()) == [first, second, third]
