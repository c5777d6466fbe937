"""The workloads in which features meet, since that is where faults live."""

from asyncio import CancelledError
from collections import Counter
from contextlib import suppress
from itertools import pairwise

from linda_client import OutcomeUnknown, Overflow, Timeout, Unauthorized, pattern
from linda_client._protocol.session import Call
from tests.simulation.ledger import DID_NOT_HAPPEN, Mishap
from tests.simulation.network import LIMITED, SECRET
from tests.simulation.workloads import LEASES, Workload


class Errands(Workload):
    """Ephemeral tuples under others' claims: each has one result, though its writer is gone for a while meanwhile."""

    async def act(self, process):
        with self.ledger.writing(errand := ("errand", process.name, next(self.numbers))):
            await process.client.space("errands").out(errand, ephemeral=True)

    async def serve(self, process):
        terms = {"lease": self.random.choice(LEASES), "attempts": None, "timeout": self.timeout()}
        async with process.client.space("errands").claim("errand", str, int, **terms) as claim:
            await process.sleep(self.random.choice([0, 0, 3]) if self.world.stormy else 0)
            await claim.space("reports").out(claim.match)
            await self.dawdle(process)

    async def drain(self, process):
        await process.client.space("errands").wait_empty(...)

    async def audit(self, process):
        dead = {process.name for process in self.world.dead}
        excused = [fields for fields in self.ledger.written if fields[1] in dead]
        self.ledger.balance(await process.client.space("reports").in_many(...), excused)


class Settings(Workload):
    """What `replace` or `drop` has removed stays away, though a take of it is undone afterwards."""

    def __init__(self, world):
        super().__init__(world)
        self.removed = set()
        self.doomed = set()
        """What was there to remove for a `replace` or a `drop` that began later, or may have been."""
        self.begun = set()

    async def act(self, process):
        space, way, earlier = process.client.space("settings"), self.random.random(), set(self.ledger.written)
        self.begun.add(mode := ("mode", next(self.numbers)))
        if way < 0.4:
            with self.ledger.writing(mode):
                await space.out(mode)
            return
        try:
            await (space.drop() if way < 0.6 else self._replace(process, mode))
        except DID_NOT_HAPPEN:
            raise
        except BaseException:
            self.doomed = self.begun  # it may yet happen, at any time
            raise
        self.doomed |= self.begun
        self.removed |= earlier

    async def serve(self, process):
        removed = set(self.removed)
        match = await process.client.space("settings").in_("mode", int, timeout=self.timeout())
        assert tuple(match) not in removed, f"back from being removed: {match}"
        self.ledger.took(match)

    async def drain(self, process):
        await process.client.space("settings").wait_empty(...)

    async def audit(self, process):
        self.ledger.balance([], excused=[*self.doomed, *self.world.handed_to_the_dead()])

    async def _replace(self, process, mode):
        with self.ledger.writing(mode):
            if self.random.random() < 0.7:
                await process.client.space("settings").out(mode, replace=("mode", int))
            else:
                async with process.client.transaction() as tx:
                    await tx.space("settings").out(mode, replace=("mode", int))
                    await self.dawdle(process)


class Parcels(Workload):
    """`collect` against takes that are undone: each tuple has one taker, and subscribers hear of its take once."""

    SPACES = "depot", "doorstep"

    async def prepare(self, process):
        await (await self._record(process)).close()

    async def act(self, process):
        depot = process.client.space("depot")
        if self.random.random() < 0.3:
            await depot.collect("doorstep", "parcel", int)
        else:
            with self.ledger.writing(parcel := ("parcel", next(self.numbers))):
                await depot.out(parcel)

    async def serve(self, process):
        space = process.client.space(self.random.choice(self.SPACES))
        self.ledger.took(await space.in_("parcel", int, timeout=self.random.choice([0.05, 0.5])))

    async def audit(self, process):
        left = [match for name in self.SPACES for match in await process.client.space(name).in_many(...)]
        self.ledger.balance(left, excused=self.world.handed_to_the_dead())
        heard = Counter()
        async with self._record(process) as record:
            with suppress(Timeout):
                while True:
                    heard[tuple(await record.next(timeout=0))] += 1
        await process.client.space("depot").unsubscribe("takes")
        assert not (unheard := self.ledger.written - heard.keys()), f"unheard: {unheard}"
        twice = [parcel for parcel, times in heard.items() if times > 1]
        assert self.world.reloads or not twice, f"heard to be taken twice: {twice}"

    def _record(self, process):
        return process.client.space("depot").subscribe("parcel", int, on="in", durable="takes")


class Bursts(Workload):
    """Calls that are made one after another, without waiting, take effect in that order.

    One that is refused has no place in it: if that reply is lost, the call is made again later.
    """

    def __init__(self, world):
        super().__init__(world)
        self.tasks = []
        self.calls = {}

    async def act(self, process):
        for _ in range(self.random.randint(2, 6)):
            self.tasks.append(process.spawn("Bursts.write", self._write(process, next(self.numbers))))
            await process.sleep(self.random.choice([0, 0.002, 0.02]))

    async def drain(self, process):
        while not all(task.done for task in self.tasks):
            await process.sleep(0.1)

    async def audit(self, process):
        shots = await process.client.space("bursts").in_many(...)
        self.ledger.balance(shots)
        refused = {shot for shot, call in self.calls.items() if (shot[1], call.id) in self.world.refused}
        confirmed = [tuple(shot) for shot in shots if tuple(shot) in self.ledger.written - refused]
        by_writer = sorted(confirmed, key=lambda shot: shot[1])
        assert not (swaps := [pair for pair in pairwise(by_writer) if pair[0] > pair[1]]), f"out of order: {swaps}"

    async def _write(self, process, number):
        shot = "shot", process.name, number
        with suppress(CancelledError, OutcomeUnknown, *DID_NOT_HAPPEN), self.ledger.writing(shot):
            self.calls[shot] = Call("out", {"space": "bursts", "tuples": [list(shot)]})
            await process.connection.run(_make(self.calls[shot]))


def _make(call):
    yield call


class Reminders(Workload):
    """Stamps and delays go by the system's clock, wherever that has been set."""

    async def act(self, process):
        world, space, number = self.world, process.client.space("reminders"), next(self.numbers)
        began, steps = world.wall, world.clock_steps
        with self.ledger.writing(("reminder", number)):
            await space.out("reminder", number, delay=0.5)
        match = await space.rd("reminder", number)
        if steps == world.clock_steps:
            stamp = match.meta.time.timestamp()
            assert began - 0.001 <= stamp <= world.wall - 0.499, f"stamped {stamp}, between {began} and {world.wall}"

    async def audit(self, process):
        space = process.client.space("reminders")
        left = await space.rd_many(..., state="any")
        await space.drop()
        self.ledger.balance(left)


class Payroll(Workload):
    """Some clients tie a secret space to an open one in every way that they can. The others pry, and learn nothing.

    Each frame that is sent to those is searched by its wire.
    """

    PAIRS = pattern(f'order(?n), {SECRET}(?n) @ "{SECRET}"')

    async def prepare(self, process):
        await (await process.client.space("orders").subscribe(self.PAIRS, durable="audit")).close()

    async def act(self, process):
        if process.grant is LIMITED:
            with suppress(Unauthorized):
                await self._pry(process)
            return
        number = next(self.numbers)
        async with process.client.transaction() as tx:
            await tx.space("orders").inp("order", int)
            await tx.space(SECRET).out(SECRET, number)
            await tx.space("orders").out("order", number)
            await self.dawdle(process)

    async def serve(self, process):
        with suppress(Overflow):
            await self._listen(process)

    async def _listen(self, process):
        orders = process.client.space("orders")
        if process.grant is LIMITED or self.random.random() < 0.2:
            with suppress(Unauthorized):
                async with orders.subscribe(pattern("order(?n), order(?)"), durable="audit") as subscription:
                    await subscription.next(timeout=1)
            await process.sleep(0.5)
        else:
            async with orders.subscribe(self.PAIRS, durable="audit") as subscription:
                await subscription.next(timeout=1)
                raise Mishap

    async def audit(self, process):
        for name in ("orders", SECRET):
            await process.client.space(name).drop()
            for match in await process.client.space(f"{name}.dead").in_many(...):
                assert (match[0] == SECRET) == (name == SECRET), f"told to whoever reads {name}.dead: {match}"

    async def _pry(self, process):
        client, orders = process.client, process.client.space("orders")
        for ask in (client.spaces, client.groups, orders.subscriptions, orders.waiters, orders.stats):
            await ask()
        await client.space("orders.dead").rd_many(...)
        async with orders.subscribe(...):
            for holder in await orders.holders():
                await process.connection.run(orders._ask("release", holder=holder["id"]))


MIXTURES = [Errands, Settings, Parcels, Bursts, Reminders, Payroll]
