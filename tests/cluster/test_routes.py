"""The client's routes, with no I/O: calls that meet a node just as it leaves the roster."""

from unittest.mock import Mock

import pytest

from linda.wire import cbor, protocol
from linda_client._protocol.call import Call
from linda_client._protocol.router import Cluster
from linda_client._protocol.session import ClientSession


@pytest.fixture
def nodes():
    def dial(node):
        sibling = seed.sibling(node, 0)
        sibling.shell = seed.shell
        return sibling

    seed = ClientSession("id", "name", 30, 2, 0)
    seed.node, seed.shell, seed.cluster = "stays", Mock(), Cluster(seed, dial)
    seed.cluster.hear({"nodes": ["stays", "goes"], "time": 1}, 0)
    return seed.cluster.protocols


def take_by(node):
    call = Call("take", {"space": "s"})
    call.via = node
    return node.submit(call, 0)


def test_a_call_that_was_routed_to_a_node_as_it_left_goes_to_another(nodes):
    stays, goes = nodes
    stays.cluster.hear({"nodes": ["stays"], "time": 2}, 0)
    call = take_by(goes)
    goes.tick(0)
    assert call.via is stays


def test_a_take_is_given_back_though_the_node_that_answered_it_has_left(nodes):
    stays, goes = nodes
    call = take_by(goes)
    call.sent_on = 1
    goes.received(cbor.dumps([[call.id, protocol.DONE, "found"]]), 0)
    stays.cluster.hear({"nodes": ["stays"], "time": 2}, 0)
    assert [(undo.op, undo.via) for undo in stays.abandon([call], 0)] == [("cancel", stays)]
