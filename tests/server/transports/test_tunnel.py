"""The client reads a tunnel's responses in the order of its requests, so the replies must lie in that order."""

import asyncio

from linda.engine.state.access import OPEN
from linda.server.context import GRANT, HUB
from linda.server.transports.tunnel import TUNNELS, Tunnel


class Echo:
    """A hub that answers each frame at once, with itself."""

    def connect(self, peer, grant, address):
        return peer

    def receive(self, connection, data):
        connection.deliver([data])

    def disconnect(self, connection):
        pass


class Request(dict):
    remote = ""


def test_a_request_that_was_overtaken_carries_no_later_reply():
    async def responses():
        request = Request({GRANT: OPEN})
        request.app = {HUB: Echo(), TUNNELS: {}}
        tunnel = Tunnel(request, "name")
        held = asyncio.create_task(tunnel.exchange(1, b""))
        await asyncio.sleep(0)
        second = await tunnel.exchange(2, b"early")
        tunnel.deliver([b"late"])  # before the held request has had its turn of the loop
        return [*await held, *second, *await tunnel.exchange(3, b"last")]

    assert asyncio.run(responses()) == [b"early", b"late", b"last"]
