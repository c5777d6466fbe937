"""The requests that patterns remember. A request here is an event whose publisher waits for an answer.

A request can fill a part of a pattern only while its caller waits.

- A request *lapses* when its caller's wait ends, for whatever reason, or has not begun within a second.
- A lapse only leaves a note with each subscription, since a paused step may be searching what that remembers. The
  subscription withdraws the request before it considers its next event.
- A caller whose connection was cut waits again when it is back. Its request then keeps its place where it has not been
  withdrawn yet, and comes anew where it has. One that a match has used is in neither state, and so never comes twice.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, TypeVar

from linda.match.row import Event
from linda.space.clock import Timer
from linda.space.context import Context
from linda.space.memory import ITEM, REMEMBERED

ANSWER_LIFE = 60.0
"""Seconds for which an answer, or a request that has lapsed, waits for a caller that has lost its connection."""

_FIRST_WAIT = 1.0  # seconds within which a caller must begin to wait


@dataclass(frozen=True, slots=True)
class Address:
    """Where the answer to a request goes. It is also the topic on which the caller waits."""

    space: str
    to: str


class _Holder(Protocol):
    """A subscription to a pattern."""

    lapsed: "dict[int, Held]"


_HolderT = TypeVar("_HolderT", bound=_Holder)


@dataclass(eq=False, slots=True)
class Held:
    """A request, as one subscription remembers it."""

    event: Event
    withdrawn_from: list[int] = field(default_factory=list)  # the positions of the parts that it could have filled


@dataclass(eq=False, slots=True)
class _Request(Generic[_HolderT]):
    held: list[tuple[_HolderT, Held]] = field(default_factory=list)
    timer: Timer | None = None


class Requests(Generic[_HolderT]):
    """Which callers wait, and which subscriptions remember their requests."""

    def __init__(self, context: Context) -> None:
        self._clock, self._memory = context.clock, context.memory
        self._awaited: set[Address] = set()
        self._requests: dict[Address, _Request[_HolderT]] = {}

    def hold(self, event: Event, cost: int, holders: list[_HolderT]) -> None:
        """Note that these subscriptions have remembered a request."""
        assert event.reply is not None
        address = Address(event.space, event.reply)
        request = self._requests.setdefault(address, _Request())
        request.held += [(holder, Held(event)) for holder in holders]
        self._memory.charge(request, REMEMBERED + cost + ITEM * len(request.held))
        self._expect(address, request)

    def renew(self, address: Address) -> dict[int, tuple[Event, dict[_HolderT, list[int]]]]:
        """Note that a request's caller is about to wait again.

        Returns what must be delivered anew, by number: the event, and the parts from which each holder withdrew it.
        """
        anew: dict[int, tuple[Event, dict[_HolderT, list[int]]]] = {}
        if (request := self._requests.get(address)) is not None:
            for holder, held in request.held:
                holder.lapsed.pop(held.event.number, None)
                if held.withdrawn_from:
                    anew.setdefault(held.event.number, (held.event, {}))[1][holder] = held.withdrawn_from
            request.held = [(holder, held) for holder, held in request.held if not held.withdrawn_from]
            self._expect(address, request)
        return anew

    def attend(self, address: Address) -> None:
        """Note that a request's caller has begun to wait."""
        self._awaited.add(address)
        if (request := self._requests.get(address)) is not None:
            self._expect(address, request)

    def leave(self, address: Address) -> None:
        """Note that a request's caller has stopped waiting."""
        self._awaited.discard(address)
        self.lapse(address)

    def lapse(self, address: Address) -> None:
        """Let a request lapse, unless its caller waits."""
        if (request := self._requests.get(address)) is not None and address not in self._awaited:
            self._note_lapse(request)
            request.timer = self._clock.after(ANSWER_LIFE, partial(self.end, address))

    def end(self, address: Address) -> None:
        """Forget a request that has been answered, or whose caller has stayed away."""
        if (request := self._requests.pop(address, None)) is not None:
            self._note_lapse(request)
            self._memory.free(request)

    def _expect(self, address: Address, request: _Request[_HolderT]) -> None:
        self._clock.timers.cancel(request.timer)
        is_awaited = address in self._awaited
        request.timer = None if is_awaited else self._clock.after(_FIRST_WAIT, partial(self.lapse, address))

    def _note_lapse(self, request: _Request[_HolderT]) -> None:
        self._clock.timers.cancel(request.timer)
        for holder, held in request.held:
            if not held.withdrawn_from:
                holder.lapsed[held.event.number] = held
