"""Connections that are slow, repeat themselves and break.

Each direction keeps its order and has no gaps, as on both real transports: a frame is dropped only along with all
that follow it. The two ends learn of a cut at different times, so an old connection's frames can arrive after a new
one's. Only requests are repeated, as they are when a POST is retried.
"""

from linda.engine.state.access import Grant
from linda.engine.state.model import Connection
from linda.wire.rights import Right

SECRET = "Secret"
"""Is in the name of each space that the limited token may not read, and in each tuple and template of those."""
LIMITED = Grant("limited", "", [("[a-z]*", Right.ADMIN)])

_LATENCY = 0.004


class Lane:
    """One direction of a connection."""

    def __init__(self, world, arrive, end):
        self._clock, self._random = world.clock, world.random
        self._arrive, self._end = arrive, end
        self._clear_at = 0.0
        self._broken = False

    def send(self, frame):
        self._queue(self._deliver, frame)

    def close(self):
        """The far end hears of it after the frames that are on their way."""
        self._queue(self._deliver, None)

    def stall(self, seconds):
        self._clear_at = max(self._clear_at, self._clock.now + seconds)

    def sever(self, noticed_after):
        self._broken = True
        self._clock.after(noticed_after, self._end)

    def _queue(self, action, frame):
        self.stall(self._random.uniform(0, _LATENCY))
        self._clock.at(self._clear_at, action, frame)

    def _deliver(self, frame):
        if self._broken:
            return
        if frame is None:
            self._end()
        else:
            self._arrive(frame)


class Wire:
    def __init__(self, world, server, connection):
        self._process = process = connection.process
        self.connection = Connection(process.grant)
        self.sent = []
        self.up = Lane(world, lambda frame: server.receive(self, frame), lambda: server.disconnect(self))
        self.down = Lane(
            world,
            lambda frame: process.do(connection.receive, self, frame),
            lambda: process.do(connection.drop, self),
        )

    def request(self, frame):
        self.sent.append(frame)
        self.up.send(frame)

    def reply(self, frame):
        assert self.connection.grant is not LIMITED or SECRET.encode() not in frame, (
            f"told to {self._process.name}: {frame}"
        )
        self.down.send(frame)
