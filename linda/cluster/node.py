"""One server's life in a cluster: it keeps its lease, and makes its engine agree with the registry.

The registry is the truth, and each *round* does what it asks: it loads the groups that have come here, gives away those
that others want, and removes the nodes whose leases have run out. Every step can be repeated, so after any failure the
next round starts afresh.

Three things run as separate tasks, so that no round holds them up: routing requests, loading groups, and renewing the
lease. A renewal has a connection of its own, and needs only the event loop, which long work yields to. So a busy node
keeps its lease, and a stuck one loses it.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, Protocol, TypeVar

from linda import effort
from linda.cluster.balance import surplus
from linda.cluster.registry import RENEWAL, Duty, Member, Registry
from linda.engine.engine import Engine
from linda.engine.handoff import Mover
from linda.engine.state.placement import Directory
from linda.errors import StoreError
from linda.space.records import SERVER
from linda.store.postgres.database import LEASE
from linda.store.postgres.store import FENCED, PostgresStore
from linda.store.store import SEQ_BITS
from linda.wire.names import principal

log = logging.getLogger("linda.cluster")

_T = TypeVar("_T")

_ROUND = 0.5  # seconds between rounds, when nothing calls for one
_NOBODY = 0  # in place of an heir's fence
_SAFELY = 0.9  # of a lease: two clocks may run at slightly different rates
_BRIEF_LOAD = 0.05  # seconds for which a round waits for groups to be loaded
_READERS = 2  # loads that may read from the database at once


class Host(Protocol):
    """What drives the engine."""

    engine: Engine
    wanted: asyncio.Event

    def now(self) -> float: ...

    def act(self, change: Callable[[], object]) -> None:
        """Change the engine, and see to what comes of it."""

    async def perform(self, change: Callable[[], object]) -> None:
        """Like `act`, but return only once the change is made, or the engine has been replaced."""

    def answer_until(self, deadline: float) -> None: ...

    async def checkpoint(self) -> None:
        """Return once all that the engine has done so far is committed, or the engine has been replaced."""

    async def start_afresh(self, why: str) -> None: ...


class Node:
    """A server's part in a cluster."""

    def __init__(self, host: Host, store: PostgresStore, url: str) -> None:
        self._host, self._store, self.url = host, store, url
        self.registry = Registry(store)
        self.members: list[Member] = []
        self._mover: Mover | None = None
        self._outbound: dict[int, set[str]] = {}  # handed off, by heir, and not yet given
        self._vacant: set[str] = set()
        self._patient_until = self._balanced = self._tidied = self._measured = -inf
        self._leaving = self._troubled = False
        self._loading: dict[asyncio.Task[None], list[str]] = {}  # until a round has seen how they ended
        self._turn, self._readers = asyncio.Lock(), asyncio.Semaphore(_READERS)
        self._round_due, self._routing_due = asyncio.Event(), asyncio.Event()

    async def join(self) -> None:
        """Enter the registry as a new node, and run a first round."""
        await self._abandon_loads()
        mover, self._mover, self._outbound = Mover(self._host.engine), None, {}
        mover.placement.roster["node"], asked = self.url, self._host.now()
        await self.registry.join(self.url)
        if mover.engine is self._host.engine:
            self._host.answer_until(asked + _SAFELY * LEASE)
        mover.number_from(self._store.fence << SEQ_BITS)
        self._mover = mover
        await self._round(mover)
        await self._renew(mover)

    async def run(self) -> None:
        """Run rounds and route requests, until cancelled."""
        chores = self._repeat(self._take_turn, self._round_due), self._repeat(self._route, self._routing_due)
        try:
            await asyncio.gather(self._forward_wakeups(), *chores)
        finally:
            await self._abandon_loads()

    async def keep_lease(self) -> None:
        """Renew the lease, until cancelled."""
        while True:
            await asyncio.sleep(RENEWAL / 2 if self._troubled else RENEWAL)
            try:
                if mover := self._current:
                    await self._renew(mover)
            except StoreError as error:
                self._note_trouble(error)

    async def listen(self) -> None:
        """Start a round when another node sends NOTIFY. A missed one costs only the wait for the next round."""
        while True:
            with suppress(StoreError):
                async with self._store.database.connection() as connection:
                    lost = asyncio.Event()
                    connection.add_termination_listener(lambda _, lost=lost: lost.set())
                    await connection.add_listener("linda", lambda *_: self._host.wanted.set())
                    await lost.wait()
            await asyncio.sleep(_ROUND)

    async def leave(self) -> None:
        """Hand every group over, if there is anyone to take it."""
        self._leaving = True
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(2 * LEASE), self._turn:
                if mover := self._current:
                    await self._renew(mover)
                    await self._round(mover)
                    await self._route()
        self._store.persistent = False

    @property
    def _current(self) -> Mover | None:
        """The mover; or None if a failed commit has made the host replace its engine, and the node must join anew."""
        return self._mover if self._mover and self._mover.engine is self._host.engine else None

    async def _renew(self, mover: Mover) -> None:
        asked = self._host.now()
        renewed = await self.registry.renew(mover.load(), self._leaving)
        if mover is not self._current:
            return
        if not renewed:
            self._patient_until = self._host.now() + LEASE
            await self._host.start_afresh(FENCED)
            return
        if self._troubled:
            log.warning("the store answers again")
            self._troubled, self._patient_until = False, self._host.now() + LEASE
        self._host.answer_until(asked + _SAFELY * LEASE)

    def _note_trouble(self, error: StoreError) -> None:
        """Log a store's error, and remove no node for a lease's time: the others may have lost the database too."""
        self._patient_until = self._host.now() + LEASE
        if not self._troubled:
            log.error("%s", error)
            self._troubled = True

    async def _forward_wakeups(self) -> None:
        while await self._host.wanted.wait():
            self._host.wanted.clear()
            self._routing_due.set()
            self._round_due.set()

    async def _repeat(self, chore: Callable[[], Awaitable[None]], due: asyncio.Event) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_ROUND):
                    await due.wait()
            due.clear()
            try:
                await chore()
            except StoreError as error:
                self._note_trouble(error)
                await asyncio.sleep(_ROUND / 2)

    async def _ask(self, mover: Mover, work: Callable[[], _T], otherwise: _T) -> _T:
        """The result of work that the engine does in steps; or `otherwise`, if that engine has been replaced."""
        results = [otherwise]
        if mover.engine is self._host.engine:
            await self._host.perform(lambda: results.append(work()))
        return results[-1] if mover.engine is self._host.engine else otherwise

    async def _take_turn(self) -> None:
        async with self._turn:
            await (self._round(mover) if (mover := self._current) else self.join())

    async def _round(self, mover: Mover) -> None:
        await self._give()
        time, self.members, duties, orphans = await self.registry.survey()
        may_bury = self._host.now() >= self._patient_until
        if orphans or (may_bury and any(member.left < 0 for member in self.members)):
            await self.registry.take_over(may_bury)
            time, self.members, duties, _ = await self.registry.survey()
        self._routing_due.set()
        await self._load(mover, {duty.space for duty in duties if not duty.loaded})
        urls = [member.url for member in self.members if member.url]
        self._host.act(lambda: mover.publish_roster(self.url, urls, time))
        await self._shed(mover, duties)
        await self._serve_stalled(mover)
        await self._maintain(mover)

    async def _load(self, mover: Mover, unloaded: set[str]) -> None:
        """Start to load spaces. A load counts as under way until a round sees it end, since the survey may be older."""
        if spaces := sorted(unloaded.difference(*self._loading.values())):
            task = asyncio.create_task(self._adopt(mover, spaces), name="linda-load")
            self._loading[task] = spaces
            if not (await asyncio.wait([task], timeout=_BRIEF_LOAD))[0]:
                task.add_done_callback(lambda _: self._round_due.set())
        if self._leaving and self._loading:
            await asyncio.wait(self._loading)
        for task in [task for task in self._loading if task.done()]:
            del self._loading[task]
            task.result()

    async def _adopt(self, mover: Mover, spaces: list[str]) -> None:
        if new := [space for space in spaces if space not in mover.placement.owned]:
            async with self._readers:
                runs, number = await self.registry.read(new)
            await self._ask(mover, partial(mover.adopt, new, runs, number << SEQ_BITS), None)
            if runs:
                self._balanced = self._host.now()  # it may have come to merge, which the counts do not show yet
        await self.registry.mark_loaded(spaces)

    async def _abandon_loads(self) -> None:
        tasks, self._loading = list(self._loading), {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _shed(self, mover: Mover, duties: list[Duty]) -> None:
        """Hand off the groups that others have asked for, and those that this node has too many of."""
        heirs = {duty.space: duty.heir for duty in duties if duty.heir is not None}
        await self._hand_off(mover, heirs)
        if self._leaving or (not heirs and self._host.now() - self._balanced > 3 * RENEWAL):
            spare = partial(surplus, mover, self._store.fence, self.members, self._leaving)
            await self._hand_off(mover, await self._ask(mover, spare, dict[str, int]()))
            self._balanced = self._host.now()  # time for the others' load to show this move

    async def _hand_off(self, mover: Mover, heirs: dict[str, int]) -> None:
        """Give groups to their heirs, a batch at a time. Each is served until its own batch's turn."""
        for batch in effort.chunks([*heirs]):
            for heir in dict.fromkeys(map(heirs.__getitem__, batch)):
                spaces = [space for space in batch if heirs[space] == heir]
                if dropped := await self._ask(mover, partial(self._drop, mover, spaces), set[str]()):
                    self._outbound.setdefault(heir, set()).update(dropped)
            await self._give()

    def _drop(self, mover: Mover, spaces: list[str]) -> set[str]:
        """Drop groups from the engine, but none that is still loading: the registry would give only a part of that."""
        name_of, owned = mover.engine.state.groups.name_of, mover.placement.owned
        arriving = {name_of(space) for load in self._loading.values() for space in load}
        return mover.hand_off([space for space in spaces if space in owned and name_of(space) not in arriving])

    async def _give(self) -> None:
        if self._outbound:
            await self._host.checkpoint()
        for heir, spaces in list(self._outbound.items()):
            await self.registry.give(spaces, heir)
            if heir != _NOBODY:
                log.info("gave %s to another node", ", ".join(sorted(spaces))[:200])
            del self._outbound[heir]
            self._routing_due.set()

    async def _route(self) -> None:
        """Redirect the unrouted requests. One whose owner looks unwell stays here, as its group is about to move."""
        if not (mover := self._current) or not (unrouted := set(mover.placement.unrouted)):
            return
        if spaces := unrouted.difference(*self._loading.values()):
            owners = await self.registry.assign(spaces)
            if self._store.fence in owners.values():
                self._round_due.set()
            others = [member for member in self.members if member.is_well and member.fence != self._store.fence]
            urls: dict[int | None, str | None] = {member.fence: member.url for member in others}
            await self._ask(mover, partial(_redirect, mover, owners, urls), None)

    async def _serve_stalled(self, mover: Mover) -> None:
        placement = mover.placement
        for home, spaces in list(placement.wanted.items()):
            if not self._leaving and (foreign := spaces - placement.owned):
                await self.registry.co_locate(mover.group_of(home) - {SERVER}, foreign)
            placement.wanted.pop(home, None)
        if placement.wants_directory:
            time, placement.wants_directory = self._host.now(), False
            await self._host.checkpoint()
            placement.listing = Directory(time, *await self.registry.directory())
        self._host.act(mover.retry_stalled)

    async def _maintain(self, mover: Mover) -> None:
        if mover.engine.state.context.last_seq >> (SEQ_BITS - 1) & 1:  # half of its seqs are used
            mover.number_from(await self.registry.number() << SEQ_BITS)
        if self._host.now() - self._measured > RENEWAL / 2:
            await self._ask(mover, mover.measure, None)
            self._measured = self._host.now()
        if self._host.now() - self._tidied > LEASE:
            self._tidied = self._host.now()
            self._store.tidy_soon()
            await self._release_vacant(mover)

    async def _release_vacant(self, mover: Mover) -> None:
        """Give to nobody the spaces that were vacant last time too. The registry then forgets them.

        One that has come into use while they were counted is simply given an owner again.
        """
        vacant = await self._ask(mover, mover.vacant, set[str]())
        spaces, self._vacant = vacant & self._vacant, vacant - self._vacant
        await self._hand_off(mover, dict.fromkeys(spaces, _NOBODY))

    async def describe(self) -> list[dict[str, Any]]:
        """The nodes, each with its load and its groups."""
        await self._host.checkpoint()
        owners, (spaces, names) = await self.registry.owners(), await self.registry.directory()
        groups: dict[tuple[int | None, str], list[str]] = {}
        for space in sorted(owners.keys() & {*map(principal, spaces), *names}):
            groups.setdefault((owners[space], names.get(space, space)), []).append(space)
        return [
            {
                "url": member.url,
                "state": "leaving" if member.leaving else "up" if member.is_well else "silent",
                "load": member.load,
                "groups": [group for (owner, _), group in groups.items() if owner == member.fence],
            }
            for member in (await self.registry.survey())[1]
            if member.url
        ]


def _redirect(mover: Mover, owners: dict[str, int | None], urls: dict[int | None, str | None]) -> None:
    for space in effort.each([*owners], 5):
        if url := urls.get(owners[space]):
            mover.placement.redirect(space, url)
