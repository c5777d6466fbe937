"""What the libraries leave: an event loop, cbor2, SQLite and a deque, with no matching, no checks and no retries.

It batches requests as Linda does, and shares one synced row among all that arrive together. So the distance from
Linda to this is the cost of Linda's own code.
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from itertools import count
from typing import Any, cast

import cbor2

from benchmarks.harness.processes import LOOPBACK, READY, free_port, launch_partner
from benchmarks.harness.stage import Stage, new_runner

_FRAME_REQUESTS = 16

Ask = Callable[[list[Any] | None], asyncio.Future[Any]]
"""Writes a tuple; or, given None, takes the oldest, which must be there."""


def start_floor(stage: Stage, *, durable: bool = False) -> Ask:
    port = free_port()
    launch_partner(stage, serve, port, durable)
    return stage.enter_async(_connect(port))


def serve(port: int, durable: bool) -> None:
    async def listen() -> None:
        server = await asyncio.get_running_loop().create_server(lambda: _Server(durable), LOOPBACK, port)
        print(READY)
        await server.serve_forever()

    new_runner().run(listen())


@asynccontextmanager
async def _connect(port: int) -> AsyncIterator[Ask]:
    transport, client = await asyncio.get_running_loop().create_connection(_Client, LOOPBACK, port)
    with closing(transport):
        yield client.ask


class _End(asyncio.Protocol):
    """A frame is its length, and then an array of [id, body]."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._unread = b""

    def _send(self, messages: list[Any]) -> None:
        frame = cbor2.dumps(messages)
        self._transport.write(len(frame).to_bytes(4) + frame)

    def _messages(self, data: bytes) -> list[Any]:
        data, messages = self._unread + data, []
        while len(data) >= (end := 4 + int.from_bytes(data[:4])):
            messages += cbor2.loads(data[4:end])
            data = data[end:]
        self._unread = data
        return messages


class _Server(_End):
    def __init__(self, durable: bool) -> None:
        self._tuples: deque[Any] = deque()
        self._db = sqlite3.connect("floor.db", isolation_level=None) if durable else None
        if self._db is not None:
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (data)")

    def data_received(self, data: bytes) -> None:
        replies = []
        for id, fields in self._messages(data):
            if fields is not None:
                self._tuples.append(fields)
            replies.append([id, self._tuples.popleft() if fields is None else True])
        if self._db is not None:
            self._db.execute("INSERT INTO log VALUES (?)", [data])
        self._send(replies)


class _Client(_End):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ids = count()
        self._unsent: list[Any] = []
        self._calls: dict[int, asyncio.Future[Any]] = {}

    def ask(self, fields: list[Any] | None) -> asyncio.Future[Any]:
        id = next(self._ids)
        self._unsent.append([id, fields])
        if len(self._unsent) == 1:
            self._loop.call_soon(self._flush)
        elif len(self._unsent) == _FRAME_REQUESTS:
            self._flush()
        answer = self._calls[id] = self._loop.create_future()
        return answer

    def data_received(self, data: bytes) -> None:
        for id, body in self._messages(data):
            self._calls.pop(id).set_result(body)

    def connection_lost(self, exc: Exception | None) -> None:
        for answer in self._calls.values():
            answer.cancel()

    def _flush(self) -> None:
        if self._unsent:
            self._send(self._unsent)
            self._unsent = []
