"""The summary of a space's subscriptions: those that no other covers. Only they are made upstream.

Each *follower*, which is a subscription here, depends on one *entry* of the summary that covers it. Changes are made in
rounds, each of which takes what has been asked since the last. No follower is ever left uncovered:

1. The entries that are new are made upstream.
2. Entries are changed in place, where each of their followers is covered afterwards, by that entry or by one of step 1.
3. The followers go over to their new entries, and the entries that nobody needs any more are ended.

If upstream refuses something, whoever asked for it is told, and the others stay with the entries that they had. If it
ends an entry, that entry's followers are *stranded*.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

from linda.errors import LindaError, Unavailable
from linda.match.covering import Region, RegionIndex

_MOST_ASKED = 500  # in one round, whose planning holds up the relay


class Want(NamedTuple):
    """The events that a follower wants: a region for comparing, and the arguments for subscribing upstream."""

    region: Region
    text: str
    params: dict[str, Any]  # in their wire form
    where: Any
    kinds: tuple[str, ...]

    @property
    def shape(self) -> Hashable:
        """Equal for wants that an update can turn into each other."""
        return self.text, repr(self.where), self.kinds, frozenset(self.params)


class Source(Protocol):
    """A subscription upstream. Each request returns when the root has acted on it."""

    async def open(self) -> object: ...

    async def update(self, params: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


@dataclass(eq=False)
class _Entry:
    """One subscription upstream, made or planned, and the followers that it covers."""

    want: Want
    source: Source | None = None  # once upstream has it
    followers: dict[Hashable, Want] = field(default_factory=dict)
    witness: Hashable = None  # the follower that was last seen to want all of it
    absorbed_by: "_Entry | None" = None  # during a round: a new entry that covers it
    refusal: LindaError | None = None


class Summary:
    """The entries of one space, and their followers.

    `subscribe` prepares a subscription upstream. `catch_up` returns when all that the root has sent so far has come.
    `strand` is told of each follower that has been removed because nothing covers it any more.
    """

    def __init__(
        self,
        subscribe: Callable[[Want], Source],
        catch_up: Callable[[], Awaitable[None]],
        strand: Callable[[Any, LindaError], None],
    ) -> None:
        self._subscribe, self._catch_up, self._strand = subscribe, catch_up, strand
        self._owners: dict[Source, _Entry] = {}
        self._index: RegionIndex[_Entry] = RegionIndex()
        self._entry_of: dict[Hashable, _Entry] = {}
        self._asked: dict[Hashable, tuple[Want, asyncio.Future[None]]] = {}
        self._doubtful: dict[_Entry, None] = {}  # the entries that may be wider than their followers need
        self._moving: dict[Hashable, Want] = {}  # those that the present round is finding entries for

    @property
    def is_awaited(self) -> bool:
        """Whether a follower waits for the next round."""
        return bool(self._asked)

    @property
    def has_work(self) -> bool:
        """Whether another round is due."""
        return bool(self._asked or self._doubtful)

    @property
    def is_empty(self) -> bool:
        """Whether it has no follower, and nothing left to do."""
        return not (self._entry_of or self._moving or self.has_work)

    def lose(self, source: Source, cause: LindaError) -> None:
        """Note that upstream has ended a subscription."""
        if entry := self._owners.get(source):
            self._index.discard(entry, entry.want.region)
            self._end(entry)
            entry.refusal = cause
            self._strand_followers(entry)

    def put(self, follower: Hashable, want: Want) -> "asyncio.Future[None]":
        """Add a follower, or change what it wants. The future is done when the root sends that."""
        self._asked[follower] = want, (done := asyncio.get_running_loop().create_future())
        return done

    def remove(self, follower: Hashable) -> None:
        """Remove a follower, if it is one."""
        self._asked.pop(follower, None)
        self._moving.pop(follower, None)
        if entry := self._entry_of.pop(follower, None):
            want = entry.followers.pop(follower)
            if not entry.followers or want.region.identity == entry.want.region.identity:
                self._doubtful[entry] = None

    async def run_round(self) -> None:
        """Bring upstream into line with all that has been asked so far."""
        asked = {follower: self._asked.pop(follower) for follower in [*islice(self._asked, _MOST_ASKED)]}
        self._moving = {follower: want for follower, (want, _) in asked.items()}
        widens = any(not self._covers_already(follower, want) for follower, want in self._moving.items())
        targets, new, old = self._plan()
        donors = self._donors(targets, old)
        if fresh := [self._make(entry) for entry in new if entry not in donors]:
            await _all(fresh)
        # Without a round trip to the root, a follower that widens would get events from before it asked.
        travels = fresh or any(not donor.want.region.covers(entry.want.region) for entry, donor in donors.items())
        behind = [self._catch_up()] if widens and not travels else []
        await _all([*[self._change(donor, entry, targets) for entry, donor in donors.items()], *behind])
        refusals = {follower: targets[follower].refusal for follower in asked}
        if self._move(targets, [*old, *new]):
            await self._catch_up()
        for follower, (_, done) in asked.items():
            if not done.done():
                refusal = refusals[follower]
                done.set_exception(refusal) if refusal else done.set_result(None)

    def _covers_already(self, follower: Hashable, want: Want) -> bool:
        """Whether a follower only narrows. If so, it wanted every event that may still be on its way."""
        return follower in self._entry_of and self._entry_of[follower].followers[follower].region.covers(want.region)

    def _plan(self) -> tuple[dict[Hashable, _Entry], list[_Entry], list[_Entry]]:
        """The entry for each follower that has to move, the entries that are to come, and those that are to go."""
        index, moving = self._index, self._moving
        doubtful = self._doubtful | {self._entry_of[each]: None for each in moving if each in self._entry_of}
        self._doubtful, old, new = {}, [entry for entry in doubtful if not self._is_wanted_whole(entry)], []
        for entry in old:
            index.discard(entry, entry.want.region)
            moving |= {follower: want for follower, want in entry.followers.items() if follower not in moving}
        targets: dict[Hashable, _Entry] = {}
        for follower, want in moving.items():
            if (target := next(index.covering(want.region), None)) is None:
                new.append(target := _Entry(want, witness=follower))
                for entry in [*index.covered_by(want.region)]:
                    index.discard(entry, entry.want.region)
                    entry.absorbed_by = target
                    old += [entry] if entry.source else []
                index.add(target, want.region)
            targets[follower] = target
        targets = {follower: _widest(entry) for follower, entry in targets.items()}
        return targets, [entry for entry in new if entry.absorbed_by is None], old

    def _is_wanted_whole(self, entry: _Entry) -> bool:
        """Whether some follower wants all of an entry's events, so that the entry cannot be narrowed."""
        followers, identity = entry.followers, entry.want.region.identity
        for each in chain([entry.witness], followers):
            if each in followers and self._moving.get(each, followers[each]).region.identity == identity:
                entry.witness = each
                return True
        return False

    def _donors(self, targets: dict[Hashable, _Entry], old: list[_Entry]) -> dict[_Entry, _Entry]:
        """By new entry: its *donor*, an old entry whose subscription can be updated to serve it."""
        donors: dict[_Entry, _Entry] = {}
        for donor in old:
            for entry in _heirs(donor, targets):
                if entry.source is None and entry not in donors and entry.want.shape == donor.want.shape:
                    donors[entry] = donor
                    break
        return donors

    async def _make(self, entry: _Entry) -> None:
        source = self._subscribe(entry.want)
        try:
            await source.open()
        except LindaError as refusal:
            entry.refusal = refusal
        else:
            entry.source, self._owners[source] = source, entry

    def _change(self, donor: _Entry, entry: _Entry, targets: dict[Hashable, _Entry]) -> Awaitable[None]:
        """Update a donor into a new entry; or make that afresh, if the update would leave a follower uncovered."""
        is_safe = donor.source is not None and all(heir is entry or heir.source for heir in _heirs(donor, targets))
        return self._update(donor, entry) if is_safe else self._make(entry)

    async def _update(self, donor: _Entry, entry: _Entry) -> None:
        try:
            if donor.source is not None:
                await donor.source.update(entry.want.params)
        except LindaError as refusal:
            entry.refusal = refusal
            return
        if donor.source is None:  # it was lost meanwhile
            await self._make(entry)
        else:
            entry.source, self._owners[donor.source], donor.source = donor.source, entry, None

    def _move(self, targets: dict[Hashable, _Entry], entries: list[_Entry]) -> bool:
        """Give followers their new entries, and end those that are left without any. Returns whether one was ended."""
        moved = {follower: want for follower, want in self._moving.items() if targets[follower].source is not None}
        for follower, want in moved.items():
            if former := self._entry_of.get(follower):
                del former.followers[follower]
            self._entry_of[follower] = target = targets[follower]
            target.followers[follower] = want
        arrived = [targets[follower] for follower in moved]
        absorbed: dict[_Entry, list[_Entry]] = {}
        for entry in entries:
            if entry.absorbed_by is not None and (wider := _widest(entry)).source is not None:
                absorbed.setdefault(wider, []).append(entry)
        for wider, narrower in absorbed.items():
            arrived.append(self._merge(wider, narrower))
        has_ended, self._moving = False, {}
        for entry in entries:
            entry.absorbed_by = None
            self._doubtful.pop(entry, None)
            if entry.followers and entry.source:
                self._index.add(entry, entry.want.region)
                continue
            self._index.discard(entry, entry.want.region)
            self._strand_followers(entry)
            has_ended |= self._end(entry)
        for entry in dict.fromkeys(arrived):
            if entry.source is not None and not self._is_wanted_whole(entry):  # its widest follower left meanwhile
                self._doubtful[entry] = None
        return has_ended

    def _merge(self, wider: _Entry, narrower: list[_Entry]) -> _Entry:
        """Gather the followers in whichever entry has the most, and make that the wider one. So few have to move."""
        keeper = max([wider, *narrower], key=lambda entry: len(entry.followers))
        for entry in (wider, *narrower):
            if entry is not keeper:
                self._entry_of |= dict.fromkeys(entry.followers, keeper)
                keeper.followers |= entry.followers
                entry.followers = {}
        self._index.discard(wider, wider.want.region)
        keeper.want, wider.want, keeper.witness = wider.want, keeper.want, wider.witness
        keeper.source, wider.source, keeper.refusal = wider.source, keeper.source, None
        self._owners |= {entry.source: entry for entry in (keeper, wider) if entry.source is not None}
        return keeper

    def _end(self, entry: _Entry) -> bool:
        if (source := entry.source) is not None:
            del self._owners[source]
            entry.source = None
            source.close()
        return source is not None

    def _strand_followers(self, entry: _Entry) -> None:
        for follower in [*entry.followers]:
            self.remove(follower)
            self._strand(follower, entry.refusal or Unavailable("what covered it was ended"))


def _heirs(entry: _Entry, targets: dict[Hashable, _Entry]) -> Iterable[_Entry]:
    """The entries that are to cover an old one's followers."""
    return [_widest(entry)] if entry.absorbed_by else dict.fromkeys(map(targets.__getitem__, entry.followers))


def _widest(entry: _Entry) -> _Entry:
    """The last entry on the chain of `absorbed_by`. The chain is compressed, as in union-find."""
    way = [entry]
    while (wider := way[-1].absorbed_by) is not None:
        way.append(wider)
    for each in way[:-1]:
        each.absorbed_by = way[-1]
    return way[-1]


async def _all(requests: Sequence[Awaitable[None]]) -> None:
    await (requests[0] if len(requests) == 1 else asyncio.gather(*requests))
