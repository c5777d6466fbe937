"""Waiting for many evals at once.

The handles are divided into chunks, and one request waits for each. Its answer brings the ends that there are, and the
rest of the chunk is asked for again. So an end costs at most a small chunk's length, however many handles there are.
A chunk has evals of about the same age, and requests are spaced out, so that each brings many ends when they come fast.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any, Generic

from linda.errors import InvalidRequest, Timeout
from linda_client._api.client import BaseClient
from linda_client._api.handles import BaseHandle, End, HandleT, not_a_handle, require_same_server
from linda_client._api.upgrades import explained
from linda_client._io.forks import notice_fork
from linda_client._protocol.arguments import Duration, seconds
from linda_client._protocol.session import Call, settle

_SHORTEST_CHUNK, _LONGEST_CHUNK = 32, 1024
_REQUESTS = 1000  # that wait in one space, before its chunks grow
_SPACING = 0.01  # seconds
_FINAL = ("done", "cancelled")


class Completions(Generic[HandleT]):
    """The state of an `as_completed` loop, which each client wraps in its own kind of generator."""

    def __init__(self, client: BaseClient[Any], handles: Iterable[HandleT], timeout: Duration | None) -> None:
        self._client = client
        self._timeout, self._started = seconds("timeout", timeout), monotonic()
        self._waiting: dict[str, dict[str, list[HandleT]]] = {}  # by space and id
        self._unasked: list[tuple[str, list[str]]] = []  # chunks: a space, and ids
        self._asked: dict[Call, None] = {}
        self._answered: deque[Call] = deque()
        self._signal = Call("eval_ends", {})  # never sent; it ends when any of those asked does
        self._ask_at = 0.0
        self._enter(handles)

    @property
    def is_over(self) -> bool:
        return not self._waiting

    @property
    def pause(self) -> float:
        """The seconds to let pass before `wait`. The last chunk is asked for at once."""
        many = len(self._unasked) + len(self._asked) > 1
        return min(max(self._ask_at - monotonic(), 0), _SPACING) if many else 0

    def wait(self) -> Any:
        """Ask about what is left, and wait for some answer. On the asyncio client this gives a coroutine."""
        notice_fork()
        if not (self._unasked or self._asked):
            left = sum(map(len, self._waiting.values()))
            raise Timeout(f"{left:,} of the evals had not ended within {self._timeout:g} s")
        timeout = self._timeout and max(self._started + self._timeout - monotonic(), 0)
        calls = [Call("eval_ends", {"space": space, "ids": ids, "timeout": timeout}) for space, ids in self._unasked]
        for call in calls:
            call.wake, self._asked[call] = self._note_answer, None
        self._unasked.clear()
        self._ask_at = monotonic() + _SPACING
        self._signal = Call("eval_ends", {})
        if self._answered:
            self._signal.end(True)
        return self._client._connection.exchange(calls, self._signal, next(iter(self._asked)))

    def ended(self) -> Iterator[HandleT]:
        """The handles of the ends that have come."""
        while self._answered:
            call = self._answered.popleft()
            del self._asked[call]
            settle([call])
            if isinstance(call.error, InvalidRequest):
                raise explained(self._client._connection, "as_completed", call.error)
            if call.error is not None:
                raise call.error
            if call.result is not None:
                yield from self._hand_out(call.args["space"], call.args["ids"], call.result)

    def close(self) -> None:
        notice_fork()
        if self._asked and self._client._current is not None:
            self._client._current.withdraw(*self._asked)

    def _enter(self, handles: Iterable[HandleT]) -> None:
        if not isinstance(handles, Iterable):
            raise InvalidRequest(f"as_completed takes a list of handles, not {handles!r:.80}")
        clients = {self._client}
        for handle in handles:
            if not isinstance(handle, BaseHandle):
                raise InvalidRequest(not_a_handle("as_completed", handle))
            if (other := handle._space._client) not in clients:
                require_same_server(self._client, other, "as_completed")
                clients.add(other)
            if handle not in (alike := self._waiting.setdefault(handle._space.name, {}).setdefault(handle.id, [])):
                alike.append(handle)
        for space, waiting in self._waiting.items():
            ids = sorted(waiting, key={id: alike[0]._number for id, alike in waiting.items()}.__getitem__)
            length = min(max(len(ids) // _REQUESTS, _SHORTEST_CHUNK), _LONGEST_CHUNK)
            self._unasked += [(space, ids[at : at + length]) for at in range(0, len(ids), length)]

    def _note_answer(self, call: Call) -> None:
        self._answered.append(call)
        self._signal.end(True)

    def _hand_out(self, space: str, ids: list[str], ends: list[End]) -> Iterator[HandleT]:
        """Yield the handles of these ends. A failed eval may be retried, so its end is kept only during the yield."""
        waiting = self._waiting[space]
        for end in ends:
            for handle in waiting.pop(end["id"]):
                handle._end = end
                try:
                    yield handle
                finally:
                    if end["state"] not in _FINAL:
                        handle._end = None
        if left := [id for id in ids if id in waiting]:
            self._unasked.append((space, left))
        if not waiting:
            del self._waiting[space]
