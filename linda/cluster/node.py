"""One server's life in a cluster: it keeps its lease, and makes its engine agree with the registry.

The registry is the truth, and each *round* does what it asks: load, give, bury, route requests. Every step can be
repeated, so after any failure the next round starts afresh. The lease is renewed by a task apart, which nothing in a
round can hold up.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any, Protocol

from linda.cluster.balance import surplus
from linda.cluster.registry import RENEWAL, Duty, Member, Registry
from linda.engine.engine import Engine
from linda.engine.handoff import Mover
from linda.engine.state.placement import Directory
from linda.errors import StoreError
from linda.space.records import SERVER
from linda.store.postgres import records
from linda.store.postgres.database import LEASE
from linda.store.postgres.store import FENCED, PostgresStore
from linda.store.store import SEQ_BITS
from linda.wire.names import principal

log = logging.getLogger("linda.cluster")

_ROUND = 0.5  # seconds between rounds, when nothing calls for one
_NOBODY = 0  # in place of an heir's fence
_SAFELY = 0.9  # of a lease: two clocks may run at slightly different rates
_LOADED_A_SECOND = 20_000  # records, on a slow machine


class Host(Protocol):
    """What drives the engine."""

    engine: Engine
    wanted: asyncio.Event

    def now(self) -> float: ...

    def act(self, change: Callable[[], object]) -> None:
        """Change the engine, and see to what comes of it."""

    def answer_until(self, deadline: float) -> None: ...

    async def checkpoint(self) -> None:
        """Return once all that the engine has done so far is committed, or the engine has been replaced."""

    async def start_afresh(self, why: str) -> None: ...


class Node:
    def __init__(self, host: Host, store: PostgresStore, url: str) -> None:
        self._host, self._store, self.url = host, store, url
        self.registry = Registry(store)
        self.members: list[Member] = []
        self._mover: Mover | None = None
        self._outbound: dict[int, set[str]] = {}  # handed off, by heir, and not yet given
        self._vacant: set[str] = set()
        self._patient_until = self._balanced = self._tidied = -inf
        self._leaving = self._troubled = False
        self._turn = asyncio.Lock()

    async def join(self) -> None:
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
        wanted = self._host.wanted
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_ROUND):
                    await wanted.wait()
            wanted.clear()
            try:
                async with self._turn:
                    await (self._round(mover) if (mover := self._current) else self.join())
            except StoreError as error:
                self._note_trouble(error)
                await asyncio.sleep(_ROUND / 2)

    async def keep_lease(self) -> None:
        while True:
            await asyncio.sleep(RENEWAL / 2 if self._troubled else RENEWAL)
            try:
                if mover := self._current:
                    await self._renew(mover)
            except StoreError as error:
                self._note_trouble(error)

    async def listen(self) -> None:
        """Other nodes ring when they have changed the registry. A missed ring costs only the wait for a round."""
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
        self._store.persistent = False

    @property
    def _current(self) -> Mover | None:
        """A failed commit makes the host replace its engine, and then this node must join anew."""
        return self._mover if self._mover and self._mover.engine is self._host.engine else None

    async def _renew(self, mover: Mover, seconds: float = LEASE) -> None:
        asked = self._host.now()
        renewed = await self.registry.renew(mover.load(), seconds, self._leaving)
        if mover is not self._current:
            return
        if not renewed:
            self._patient_until = self._host.now() + LEASE
            await self._host.start_afresh(FENCED)
            return
        if self._troubled:
            log.warning("the store answers again")
            self._troubled, self._patient_until = False, self._host.now() + LEASE
        self._host.answer_until(asked + _SAFELY * seconds)

    def _note_trouble(self, error: StoreError) -> None:
        """The others have probably lost the database too, and deserve a whole lease to find it again."""
        self._patient_until = self._host.now() + LEASE
        if not self._troubled:
            log.error("%s", error)
            self._troubled = True

    async def _round(self, mover: Mover) -> None:
        await self._give()
        time, self.members, duties, orphans = await self.registry.survey()
        may_bury = self._host.now() >= self._patient_until
        if orphans or (may_bury and any(member.left < 0 for member in self.members)):
            await self.registry.take_over(may_bury)
            time, self.members, duties, _ = await self.registry.survey()
        await self._adopt(mover, [duty.space for duty in duties if not duty.loaded])
        urls = [member.url for member in self.members if member.url]
        self._host.act(lambda: mover.publish_roster(self.url, urls, time))
        by_least = any(member.url and member.version < 2 for member in self.members)
        self._host.act(lambda: mover.engine.state.groups.name_by_least(by_least))
        await self._hand_off(mover, duties)
        await self._route(mover)
        await self._serve_stalled(mover)
        await self._maintain(mover)

    async def _adopt(self, mover: Mover, spaces: list[str]) -> None:
        if new := [space for space in spaces if space not in mover.placement.owned]:
            rows, number = await self.registry.read(new)
            if len(rows) > _LOADED_A_SECOND:  # nothing else runs meanwhile, not even a renewal
                await self._renew(mover, LEASE + len(rows) / _LOADED_A_SECOND)
            if rows:
                self._balanced = self._host.now()  # it may have come to merge, which the counts do not show yet
            runs = list(records.runs(rows))
            self._host.act(lambda: mover.adopt(new, runs, number << SEQ_BITS))
        if spaces:
            await self.registry.mark_loaded(spaces)

    async def _hand_off(self, mover: Mover, duties: list[Duty]) -> None:
        heirs = {duty.space: duty.heir for duty in duties if duty.heir is not None}
        if not heirs and (self._leaving or self._host.now() - self._balanced > 3 * RENEWAL):
            self._balanced = self._host.now()  # time for the others' load to show this move
            heirs = surplus(mover, self._store.fence, self.members, self._leaving)
        for space, heir in heirs.items():
            if space in mover.placement.owned:
                group = mover.group_of(space)
                self._outbound.setdefault(heir, set()).update(group)
                self._host.act(lambda group=group: mover.hand_off(group))  # type: ignore[misc]
        await self._give()

    async def _give(self) -> None:
        if self._outbound:
            await self._host.checkpoint()
        for heir, spaces in list(self._outbound.items()):
            await self.registry.give(spaces, heir)
            if heir != _NOBODY:
                log.info("gave %s to another node", ", ".join(sorted(spaces))[:200])
            del self._outbound[heir]

    async def _route(self, mover: Mover) -> None:
        """A request whose owner looks unwell stays here: its group is about to have another."""
        if spaces := list(mover.placement.unrouted):
            owners = await self.registry.assign(spaces)
            urls = {member.fence: member.url for member in self.members if member.is_well}
            for space, owner in owners.items():
                if owner == self._store.fence:
                    self._host.wanted.set()
                elif owner is not None and (url := urls.get(owner)):
                    self._host.act(lambda space=space, url=url: mover.placement.redirect(space, url))  # type: ignore[misc]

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
        if self._host.now() - self._tidied > LEASE:
            self._tidied = self._host.now()
            await self._store.tidy()
            await self._release_vacant(mover)

    async def _release_vacant(self, mover: Mover) -> None:
        """Give to nobody the spaces that were vacant last time too. The registry then forgets them."""
        vacant = mover.vacant()
        spaces, self._vacant = vacant & self._vacant, vacant - self._vacant
        if spaces and mover is self._current:
            self._outbound[_NOBODY] = spaces
            self._host.act(lambda: mover.hand_off(spaces))
            await self._give()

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
