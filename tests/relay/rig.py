"""Relays inside a test's own process."""

from contextlib import AsyncExitStack

from linda.relay.server import relaying
from linda.server.server import Options, serving
from linda_client import Timeout, aio


class Tree(AsyncExitStack):
    """A root and its relays, on loopback, and all on the test's own event loop."""

    async def __aenter__(self):
        self.root = await self.enter_async_context(serving(Options(port=0)))
        self.hubs = [self.root.hub]
        return self

    async def __aexit__(self, *error):
        crashes = [hub.crashed.exception() for hub in self.hubs if hub.crashed.done()]
        await super().__aexit__(*error)
        assert not crashes

    async def relay(self, upstream=None, **options):
        relay = await self.enter_async_context(relaying(Options(port=0, **options), (upstream or self.root).url, None))
        self.hubs.append(relay.hub)
        return relay

    async def client(self, server=None):
        return await self.enter_async_context(aio.connect((server or self.root).url))

    async def space(self, server=None, name="s"):
        return (await self.client(server)).space(name)


async def drain(subscription):
    events = []
    while True:
        try:
            events.append(await subscription.next(0))
        except Timeout:
            return events
