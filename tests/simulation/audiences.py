"""The workloads of events. Each publishes `("event", number, channel)` in its own space; they differ in who listens."""

from contextlib import suppress
from itertools import count

from linda_client import Overflow, Timeout, formal
from tests.simulation.ledger import Mishap
from tests.simulation.transcript import Transcript
from tests.simulation.workloads import Workload

EVENT = "event", int, formal("channel", int)
CHANNELS = range(3)
_QUIET = 2.0  # seconds without news, after which subscribers are taken to have caught up


class Audience(Workload):
    """A durable subscription that nobody reads before the audit is the record of what happened, and in what order."""

    def __init__(self, world):
        super().__init__(world)
        self.name = type(self).__name__.lower()
        self.begun = set()
        self.subscriptions = {}
        self.transcripts = {}

    async def prepare(self, process):
        await (await process.client.space(self.name).subscribe(EVENT, durable="record")).close()

    async def act(self, process):
        events = [self.invent(self.random.choice(CHANNELS)) for _ in range(self.random.randint(1, 3))]
        with self.ledger.writing(*events):
            if self.random.random() < 0.8:
                await self.announce(process.client.space(self.name), events)
            else:
                async with process.client.transaction() as tx:
                    await self.announce(tx.space(self.name), events)
                    await self.dawdle(process)

    async def serve(self, process):
        if process not in self.subscriptions:
            past = set(self.ledger.written)
            self.subscriptions[process] = await self.subscribe(process)
            self.transcripts[process] = Transcript(process.name, past, set(self.begun))
        try:
            self.hear(process, await self.subscriptions[process].next(timeout=self.random.choice([None, None, 0])))
        except Overflow as gap:
            self.transcripts[process].entries.append(gap.missed)

    async def drain(self, process):
        heard = None
        while heard != (heard := sum(len(transcript.entries) for transcript in self.transcripts.values())):
            await process.sleep(_QUIET)

    async def audit(self, process):
        space, record = process.client.space(self.name), []
        async with space.subscribe(EVENT, durable="record") as subscription:
            with suppress(Timeout):
                while True:
                    record.append(tuple(await subscription.next(timeout=0)))
        await space.unsubscribe("record")
        await space.in_many(...)
        self.ledger.balance(record)
        self.judge(record)

    def invent(self, channel):
        self.begun.add(event := ("event", next(self.numbers), channel))
        return event

    async def announce(self, space, events):
        await self.random.choice([space.publish_many, space.publish_many, space.out_many])(events)

    def hear(self, process, match):
        self.transcripts[process].entries.append(tuple(match))

    def judge(self, record):
        for process, transcript in self.transcripts.items():
            transcript.check(record, transcript.starts(record), finished=process.alive)


class Broadcast(Audience):
    """A subscriber hears each event once and in order, or an `Overflow` accounts for the gap."""

    async def subscribe(self, process):
        return await process.client.space(self.name).subscribe(EVENT, buffer=self.random.choice([1, 4, 10_000]))


class Latecomers(Audience):
    """With `existing=True` it makes no difference when a subscriber came: it hears of every tuple, from the first."""

    async def announce(self, space, events):
        await space.out_many(events)

    async def subscribe(self, process):
        await process.sleep(self.random.choice([0, 0.5, 2]))
        buffer = self.random.choice([1, 4, 10_000])
        return await process.client.space(self.name).subscribe(EVENT, existing=True, buffer=buffer)

    def judge(self, record):
        for process, transcript in self.transcripts.items():
            transcript.check(record, (0, 0), finished=process.alive)


class Tuners(Audience):
    """Updates of a guard: the channel that it always admits has no gap, and one that it has left is heard no more."""

    def __init__(self, world):
        super().__init__(world)
        self.tuned = {}
        """The channels that each process may be on: several, until an update is known to have happened."""
        self.probes = {}

    async def subscribe(self, process):
        self.tuned[process] = {1}
        guard = {"where": "channel == 0 or channel == tuned", "params": {"tuned": 1}}
        return await process.client.space(self.name).subscribe(EVENT, **guard)

    async def act(self, process):
        if process not in self.subscriptions or self.random.random() < 0.6:
            await super().act(process)
            return
        channel = self.random.choice(CHANNELS[1:])
        self.tuned[process].add(channel)
        await self.subscriptions[process].update(tuned=channel)
        self.tuned[process] = {channel}

    async def drain(self, process):
        """An event on each channel shows where the subscribers have ended up."""
        await super().drain(process)
        self.probes = {self.invent(channel): [] for channel in CHANNELS[1:]}
        with self.ledger.writing(*self.probes):
            await process.client.space(self.name).publish_many(self.probes)
        await process.sleep(_QUIET)

    def hear(self, process, match):
        if match.channel == 0:
            super().hear(process, match)
            return
        assert match.channel in self.tuned[process], f"stale: {process.name} heard {match} on {self.tuned[process]}"
        self.probes.get(tuple(match), []).append(process)

    def judge(self, record):
        for transcript in self.transcripts.values():  # the size of a gap includes the other channels' events
            transcript.entries = [None if type(entry) is int else entry for entry in transcript.entries]
        super().judge([event for event in record if event[2] == 0])
        for process in self.subscriptions:
            channels = [probe[2] for probe, hearers in self.probes.items() if process in hearers]
            assert len(channels) == 1 or not process.alive, f"{process.name} ended up on the channels {channels}"


class Relay(Audience):
    """A durable subscription passes from one subscriber to the next: each event is handled, or is among the dead."""

    def __init__(self, world):
        super().__init__(world)
        self.handled = set()
        self.holder = None
        self.terms = count(1)
        self.confirmed = set()
        """The terms of the subscribers whose `subscribe` has returned. Each has its own, as a parameter."""
        self.ousted = set()

    async def prepare(self, process):
        await super().prepare(process)
        await (await process.client.space(self.name).subscribe(EVENT, durable="relay")).close()

    async def serve(self, process):
        is_away = self.holder is not None and not self.holder.connection.ready
        usurps = self.world.stormy and self.random.random() < (0.5 if is_away else 0.03)
        if self.holder is not None and self.holder.alive and not usurps:
            await process.sleep(0.2)
            await self._check_holder(process)
            return
        self.holder = process
        try:
            await self._hold(process)
        finally:
            self.holder = None if self.holder is process else self.holder

    async def drain(self, process):
        space = process.client.space(self.name)
        while any(each["lag"] for each in await space.subscriptions() if each["durable"] == "relay"):
            await process.sleep(0.5)

    async def audit(self, process):
        self.handled.update(map(tuple, await process.client.space(f"{self.name}.dead").in_many(...)))
        await process.client.space(self.name).unsubscribe("relay")
        await super().audit(process)

    def judge(self, record):
        assert not (missed := sorted(set(record) - self.handled)), f"never handled: {missed}"
        assert not (phantoms := sorted(self.handled - set(record))), f"handled, though never published: {phantoms}"

    async def _check_holder(self, process):
        ousted = set(self.ousted)
        for each in await process.client.space(self.name).subscriptions():
            assert each["params"].get("term") not in ousted, f"back, though it was ousted: {each}"

    async def _hold(self, process):
        """An event counts as handled only once its work is done, so one that is cut short must come again."""
        space, buffer = process.client.space(self.name), self.random.choice([1, 4, 10_000])
        term, earlier = next(self.terms), set(self.confirmed)
        guard = {"where": "channel < 3 + term", "params": {"term": term}}
        async with space.subscribe(EVENT, durable="relay", buffer=buffer, **guard) as subscription:
            self.confirmed.add(term)
            self.ousted |= earlier
            while not self.world.stormy or self.random.random() < 0.95:
                event = await subscription.next()
                await process.sleep(self.random.choice([0, 0, 0.02]))
                if self.random.random() < 0.05:
                    raise Mishap
                self.handled.add(tuple(event))


AUDIENCES = [Broadcast, Latecomers, Tuners, Relay]
