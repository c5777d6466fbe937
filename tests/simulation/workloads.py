"""What the simulated clients do, through the public asyncio API. To add a workload, write a class and list it."""

import re
from asyncio import CancelledError
from contextlib import suppress
from itertools import count

from linda.limits import UNLIMITED
from linda.wire import cbor
from linda_client import SpaceFull, StoreError, call, expr
from linda_client._protocol.session import Call
from tests.simulation.ledger import Ledger, Mishap

LEASES = None, None, 1.0, 4.0


class Workload:
    """Each step is given the process that runs it. `act` and `serve` are the ones that meet faults."""

    def __init__(self, world):
        self.world, self.random = world, world.random
        self.ledger = Ledger()
        self.numbers = count()

    async def prepare(self, process):
        """Once, before the faults."""

    async def act(self, process):
        """Again and again, in several processes, while the faults last. It must end once they stop."""
        raise NotImplementedError

    serve = None
    """Like `act`, but it may wait for ever, and goes on until `drain` has returned."""

    async def drain(self, process):
        """Wait for those who serve to finish what there is to do."""

    async def audit(self, process):
        """Check what is left, and remove it."""
        raise NotImplementedError

    def timeout(self):
        """After the storm there is none, since asking again would hide a waiter that the server has overlooked."""
        return self.random.choice([None, None, 0.05, 0.5, 2]) if self.world.stormy else None

    async def dawdle(self, process):
        """The body of a transaction takes time, and sometimes fails."""
        await process.sleep(self.random.choice([0, 0.02, 0.2]))
        if self.random.random() < 0.15:
            raise Mishap


class Handover(Workload):
    """Plain `out` and `in_`: a tuple reaches exactly one taker, unless that one dies in the act."""

    async def prepare(self, process):
        await process.client.space("items").configure(capacity=self.random.choice([None, 3]))

    async def act(self, process):
        items = [("item", next(self.numbers)) for _ in range(self.random.randint(1, 3))]
        with self.ledger.writing(*items):
            await process.client.space("items").out_many(items, delay=self.random.choice([None, None, 0.3]))

    async def serve(self, process):
        space, way = process.client.space("items"), self.random.random()
        if way < 0.6:
            self.ledger.took(await space.in_("item", int, timeout=self.timeout()))
        elif way < 0.8:
            self.ledger.took(*await space.in_many("item", int, limit=3, timeout=self.timeout()))
        elif match := await space.inp("item", int):
            self.ledger.took(match)

    async def drain(self, process):
        await process.client.space("items").wait_empty(...)

    async def audit(self, process):
        self.ledger.balance([], excused=self.world.handed_to_the_dead())


class Transfers(Workload):
    """Transactions across spaces: the balances are what the receipts of the committed ones add up to."""

    ACCOUNTS = range(4)

    async def prepare(self, process):
        await process.client.space("bank").out_many(("account", account, 0) for account in self.ACCOUNTS)

    async def act(self, process):
        payer, payee = sorted(self.random.sample(self.ACCOUNTS, 2))  # taken in one order, so there is no deadlock
        receipt = "receipt", next(self.numbers), payer, payee
        with self.ledger.writing(receipt):
            async with process.client.transaction(lease=self.random.choice(LEASES)) as tx:
                bank = tx.space("bank")
                for account, change in ((payer, -1), (payee, 1)):
                    *_, balance = await bank.in_("account", account, int, timeout=self.timeout())
                    await bank.out("account", account, balance + change)
                await tx.space("receipts").out(receipt)
                await self.dawdle(process)

    async def audit(self, process):
        receipts = await process.client.space("receipts").in_many(...)
        self.ledger.balance(receipts)
        due = [("account", a, sum((to == a) - (by == a) for *_, by, to in receipts)) for a in self.ACCOUNTS]
        accounts = sorted(await process.client.space("bank").in_many(...))
        assert accounts == due, f"the accounts are {accounts}, but the receipts make them {due}"


class Jobs(Workload):
    """Claims: whoever dies, each job ends with one result, or among the dead. A full server is no job's fault."""

    async def act(self, process):
        job = "job", next(self.numbers)
        with self.ledger.writing(job):
            await process.client.space("jobs").out(job)

    async def serve(self, process):
        terms = {"lease": self.random.choice(LEASES), "attempts": 3, "backoff": self.random.choice([0, 0.1])}
        async with process.client.space("jobs").claim("job", int, timeout=self.timeout(), **terms) as claim:
            assert claim.attempt <= 3, f"attempt {claim.attempt} at {claim.match}"
            try:
                await claim.space("results").out(claim.match)
            except SpaceFull:
                raise AssertionError(f"no room for the result of {claim.match}, which is no larger") from None
            if self.random.random() < 0.3:
                await claim.space("results").publish("progress", "." * 5000)
            await self.dawdle(process)
            if self.random.random() < 0.1:
                await claim.release(delay=0.1)

    async def drain(self, process):
        await process.client.space("jobs").wait_empty(...)

    async def audit(self, process):
        space = process.client.space
        dead = await space("jobs.dead").in_many(...)
        self.ledger.balance(await space("results").in_many(...) + dead)
        blameless = [job for job in dead if re.search("SpaceFull|StoreError", job.meta.error.splitlines()[-1])]
        assert not blameless, f"dead because the server was full: {blameless}"


class OnceKeys(Workload):
    """Writers race for keys: each key lets one tuple in, and an aborted transaction frees its key."""

    def __init__(self, world):
        super().__init__(world)
        self.tried = set()

    async def act(self, process):
        number = next(self.numbers)
        key = number // 3
        self.tried.add(key)
        with self.ledger.writing(entry := ("entry", key, number)):
            if self.random.random() < 0.5:
                await self._enter(process.client, entry)
            else:
                async with process.client.transaction() as tx:
                    await self._enter(tx, entry)
                    await self.dawdle(process)

    async def audit(self, process):
        space = process.client.space("entries")
        entries = await space.in_many(...)
        self.ledger.balance(entries)
        used = [key for key in sorted(self.tried) if await space.forget(key)]
        assert sorted(key for _, key, _ in entries) == used, f"the keys {used} let in {entries}"

    async def _enter(self, scope, entry):
        if not await scope.space("entries").out(entry, once=entry[1]):
            raise Mishap


class Registry(Workload):
    """Ephemeral tuples: those of the living are there, however often they were gone, and those of the dead are not."""

    async def act(self, process):
        space = process.client.space("services")
        if self.random.random() < 0.7:
            with self.ledger.writing(service := ("service", process.name, next(self.numbers))):
                await space.out(service, ephemeral=True)
        elif match := await space.inp("service", process.name, int):
            self.ledger.took(match)

    async def audit(self, process):
        dead = {process.name for process in self.world.dead}
        services = await process.client.space("services").rd_many(...)
        assert not (ghosts := [match for match in services if match[1] in dead]), f"outlived their clients: {ghosts}"
        self.ledger.balance(services, excused=[fields for fields in self.ledger.written if fields[1] in dead])


class Evals(Workload):
    """Each eval becomes one tuple with the right values, though its evaluators die."""

    async def act(self, process):
        n = next(self.numbers)
        fields = "powers", n, call("powers:raised", n, 2), call("powers:raised", n, 3), expr("n + 1", n=n)
        with self.ledger.writing(("powers", n, n**2, n**3, n + 1)):
            if self.random.random() < 0.7:
                await process.client.space("powers").eval(*fields, attempts=None)
            else:
                async with process.client.transaction() as tx:
                    await tx.space("powers").eval(*fields, attempts=None)
                    await self.dawdle(process)

    async def serve(self, process):
        """An evaluator has no public API, and no task of one is cancelled, so a cancellation here only hurries it."""
        tx, (*_, (_, (base, exponent), _)) = await process.connection.run(_work())
        outcome = {"error": "a mishap"}
        with suppress(Mishap, CancelledError):
            await self.dawdle(process)
            outcome = {"value": base**exponent}
        while True:  # as an evaluator does, it keeps a result that the store could not take
            with suppress(StoreError):
                return await process.connection.run(_finish(tx, outcome))

    async def drain(self, process):
        while any(run.ended is None for server in self.world.servers for run in server.engine.state.evals.of("powers")):
            await process.sleep(0.5)

    async def audit(self, process):
        self.ledger.balance(await process.client.space("powers").in_many(...))


def _work():
    work = Call("work", {"spaces": ["powers"], "modules": ["powers"], "at": "powers"})
    _, (row,), *_ = yield work
    return work.id, cbor.unpack_fields(row[1], UNLIMITED)


def _finish(tx, outcome):
    yield "finish", {"tx": tx, "at": "powers"} | outcome


WORKLOADS = [Handover, Transfers, Jobs, OnceKeys, Registry, Evals]
