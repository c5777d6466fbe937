"""The workloads of consumer groups and absences, whose members come, go and die."""

from contextlib import aclosing, suppress

from linda_client import Timeout, formal, pattern
from tests.simulation.ledger import Mishap
from tests.simulation.process import GRACE
from tests.simulation.workloads import LEASES, Workload

GROUP = "team"
_GLANCE = 0.05  # seconds between looks at which members the group can reach


class Grouped(Workload):
    """A durable subscription that nobody reads before the audit is the record of what happened, and in what order."""

    attempts = None

    def __init__(self, world):
        super().__init__(world)
        self.name = type(self).__name__.lower()

    async def prepare(self, process):
        await (await process.client.space(self.name).subscribe(..., durable="record")).close()
        await (await self.join(process)).close()

    async def act(self, process):
        await self.publish(process, *(("entry", next(self.numbers), key) for key in self.random.choices("abc", k=3)))

    async def serve(self, process):
        """Claim events, and write a receipt for each in the same commit."""
        async with self.join(process) as member:
            terms = {"timeout": self.timeout(), "on_error": "raise"}
            async with aclosing(member.claims(self.random.choice(LEASES), **terms)) as claims:
                async for claim in claims:
                    with suppress(Mishap):
                        async with claim:
                            await self.settle(process, claim)
                    if self.leaves():
                        return

    async def drain(self, process):
        space = process.client.space(self.name)
        while any(each["lag"] or each["pending"] for each in await space.subscriptions() if each["group"]):
            await process.sleep(0.5)

    async def audit(self, process):
        space, record = process.client.space, []
        async with space(self.name).subscribe(..., durable="record") as subscription:
            with suppress(Timeout):
                while True:
                    record.append(await subscription.next(timeout=0))
        self.ledger.balance(record)
        receipts, dead = [await space(f"{self.name}{end}").in_many(...) for end in ("-receipts", ".dead")]
        assert self.attempts or not dead, f"dead, though its attempts have no end: {dead}"
        self.judge(record, [*map(tuple, receipts)], [*map(tuple, dead)])
        await space(self.name).drop()

    def join(self, process, **options):
        """Each member has a guard of its own, as in a rolling deploy. They all admit every event."""
        options |= {"where": "n > least", "params": {"least": -self.random.randint(1, 3)}, "by": "key"}
        return self.subscribe(process, "entry", formal("n"), formal("key"), **options)

    def subscribe(self, process, *fields, **options):
        options |= {"attempts": self.attempts, "backoff": self.random.choice([0, 0.01])}
        return process.client.space(self.name).subscribe(*fields, group=GROUP, **options)

    def leaves(self):
        return self.world.stormy and self.random.random() < 0.1

    async def publish(self, process, *events):
        with self.ledger.writing(*events):
            await process.client.space(self.name).publish_many(events)

    async def settle(self, process, claim):
        await claim.space(f"{self.name}-receipts").out(self.receipt(claim.match))
        await self.dawdle(process)
        if self.random.random() < 0.1:
            await claim.release(delay=0.1)

    def receipt(self, match):
        return tuple(match)


class Books(Grouped):
    """Through claims each event has one receipt or is among the dead, and the receipts of a key are in order."""

    def __init__(self, world):
        super().__init__(world)
        self.attempts = self.random.choice([None, 2])

    def judge(self, record, receipts, dead):
        self.ledger.written = self.ledger.possible = {*map(tuple, record)}
        self.ledger.balance(receipts + dead)
        for key in "abc":
            booked = [event for event in receipts if event[2] == key]
            assert booked == [event for event in record if tuple(event) in booked], f"out of order: {booked}"


class Shifts(Grouped):
    """Members of every kind share a group. A key's next event begins only when the one before is done or dead.

    A member that the group could not reach for its grace is given up on, and may go on with what it had.
    """

    def __init__(self, world):
        super().__init__(world)
        self.attempts = self.random.choice([None, None, 2])
        self.at_work = []
        self.begun = []
        """Each start of work: the event, the process, and how many events were done by then."""
        self.done = {}
        self.lapsed = set()
        self._unreached = {}

    async def prepare(self, process):
        await super().prepare(process)
        self._glance()

    async def serve(self, process):
        self._unreached.setdefault(process, 0)
        await self.random.choice([super().serve, self._pull, self._be_called])(process)

    async def settle(self, process, claim):
        """A claim may have lost its lease, so its work is not held against the others."""
        await self.dawdle(process)
        self.done.setdefault(tuple(claim.match), len(self.done))

    def judge(self, record, receipts, dead):
        self._unreached = None
        events = [*map(tuple, record)]
        assert not (missed := {*events} - {*self.done, *dead}), f"never handled: {sorted(missed)}"
        assert len(dead) == len({*dead}), f"doubled among the dead: {dead}"
        latest = {}
        for event, process, done in self.begun:
            place = events.index(event)
            earlier = [each for each in events[:place] if each[2] == event[2] and each not in dead]
            overtaken = [each for each in earlier if self.done[each] >= done]
            assert not overtaken, f"out of order: {process.name} began {event} before {overtaken} were done"
            if process not in self.lapsed:
                assert place >= latest.get(event[2], 0), f"out of order: {process.name} went back to {event}"
                latest[event[2]] = place

    async def _pull(self, process):
        async with self.join(process) as member:
            while not self.leaves():
                with suppress(Timeout):
                    await self._handle(process, await member.next(self.timeout()))

    async def _be_called(self, process):
        options = {"callback": lambda match: self._handle(process, match), "buffer": self.random.choice([1, 4, 10_000])}
        async with self.join(process, **options):
            while not self.leaves():
                await process.sleep(0.1)

    async def _handle(self, process, match):
        self.world.note(process.name, "begins", event := tuple(match))
        rivals = [who.name for who, key in self.at_work if key == match.key and who.alive and who not in self.lapsed]
        if rivals and process not in self.lapsed:
            raise AssertionError(f"two at once: {process.name} began {event} while {rivals} had its key")
        self.begun.append((event, process, len(self.done)))
        self.at_work.append(work := (process, match.key))
        try:
            await process.sleep(self.random.choice([0] * 6 + [0.02] * 3 + [1.5 * self.world.stormy]))
            if self.random.random() < 0.1:
                raise Mishap
            self.done.setdefault(event, len(self.done))
        finally:
            self.at_work.remove(work)
            self.world.note(process.name, "ends", event)

    def _glance(self):
        if self._unreached is None:
            return
        cluster = self.world.cluster
        owner = cluster.owners.get(self.name) if cluster else self.world.servers[0]
        if owner is not None and owner.engine is not None:
            group = owner.engine.state.subscribers.durable(self.name, GROUP)
            reached = {member.session.id for member in group.members if member.session.connection} if group else ()
            for process, seconds in self._unreached.items():
                self._unreached[process] = 0 if process.name in reached else seconds + _GLANCE
                if seconds >= GRACE - 3 * _GLANCE:
                    self.lapsed.add(process)
        self.world.clock.after(_GLANCE, self._glance)


class Unpaid(Grouped):
    """An absence fires once, and never if its event came in time, through whatever restarts and moves."""

    WITHIN = 0.5

    def join(self, process):
        terms = {"where": "n > least", "params": {"least": -self.random.randint(1, 3)}, "within": self.WITHIN}
        return self.subscribe(process, pattern("order(?n), not payment(?n)"), **terms)

    async def act(self, process):
        n, way = next(self.numbers), self.random.random()
        await self.publish(process, ("order", n), *[("payment", n)] * (way < 0.2))
        if way > 0.5:
            await process.sleep(self.random.uniform(0, 1.5 * self.WITHIN))
            await self.publish(process, ("payment", n))

    def receipt(self, match):
        return "unpaid", match.n

    def judge(self, record, receipts, dead):
        """Once the clock has been stepped, stamps no longer tell whether a payment was late."""
        times, fired = {tuple(event): event.meta.time.timestamp() for event in record}, [n for _, n in receipts]
        assert len(fired) == len(set(fired)), f"doubled: {sorted(fired)}"
        assert all(("order", n) in times for n in fired), f"fired, though never ordered: {fired}"
        for n in [n for label, n in times if label == "order"]:
            wait = times.get(("payment", n), float("inf")) - times["order", n]
            if wait in (0, float("inf")) or not self.world.clock_steps:
                assert n in fired or wait < self.WITHIN + 1e-4, f"never fired: {n}, paid after {wait} s"
                assert n not in fired or wait > self.WITHIN - 1e-4, f"fired, though paid after {wait} s: {n}"


GROUPS = [Books, Shifts, Unpaid]
