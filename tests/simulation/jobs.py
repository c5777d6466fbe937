"""Workloads of jobs with keys, priorities, graphs and schedules."""

from asyncio import CancelledError
from contextlib import suppress

from linda.limits import UNLIMITED
from linda.wire import cbor, protocol
from linda_client import InvalidRequest, StoreError, call, expr, formal, result_of
from linda_client._protocol.session import Call
from tests.simulation.ledger import Mishap
from tests.simulation.workloads import LEASES, Workload

LIMITS = {"solo": 1, "other": 1, "duo": 2}
"""By key."""

_KEPT = 5 * 86_400  # seconds; longer than the clock is ever stepped


class Orders(Workload):
    """Claims by key: each customer's orders are done one at a time and in order, whatever fails or dies."""

    async def act(self, process):
        order = "order", self.random.choice("abc"), next(self.numbers)
        with self.ledger.writing(order):
            await process.client.space("deliveries").out(order)

    async def serve(self, process):
        terms = {"lease": self.random.choice(LEASES), "attempts": None, "backoff": self.random.choice([0, 0.01])}
        orders = process.client.space("deliveries")
        async with orders.claim("order", formal("who"), int, by="who", timeout=self.timeout(), **terms) as claim:
            await claim.space("shipped").out(*claim.match[1:], claim.match.meta.seq)
            await self.dawdle(process)
            if self.random.random() < 0.1:
                await claim.release(delay=0.1)

    async def drain(self, process):
        await process.client.space("deliveries").wait_empty(...)

    async def audit(self, process):
        shipped = await process.client.space("shipped").in_many(...)
        self.ledger.balance(("order", who, n) for who, n, _ in shipped)
        _require_order((who, seq) for who, _, seq in shipped)


class Evaluating(Workload):
    """Serves its jobs as an evaluator does. A job adds its first argument to the results that it awaits."""

    space = ""
    fatal = 0.0  # the share of failures that end an eval

    async def serve(self, process):
        tx, (*_, (_, (number, *_), _), options) = await process.connection.run(self._work())
        outcome = {"error": "a mishap", "fatal": self.random.random() < self.fatal}
        with suppress(Mishap, CancelledError):
            await self.dawdle(process)
            outcome = {"value": number + sum(fields[-1] for _, fields, _ in options.get("results", ()))}
        while True:
            with suppress(StoreError):
                return await process.connection.run(self._finish(tx, outcome))

    async def drain(self, process):
        space = process.client.space(self.space)
        going = True
        while going:
            evals = await space.evals(limit=10_000)
            going = any(each["state"] in ("pending", "running") for each in evals)
            for id in [each["id"] for each in evals if each["state"] == "failed"]:
                with suppress(InvalidRequest):  # it awaits one that has failed, or another has its key by now
                    going |= await space.handle(id).retry()
            await process.sleep(0.3)

    def _work(self):
        terms = {"spaces": [self.space], "modules": ["sums"], "revision": protocol.REVISION}
        _, (row,), *_ = yield (work := Call("work", terms | {"at": self.space}))
        return work.id, cbor.unpack_fields(row[1], UNLIMITED)

    def _finish(self, tx, outcome):
        yield "finish", {"tx": tx, "at": self.space} | outcome


class Limited(Evaluating):
    """Evals with keys and priorities: each has one result, and a key of limit 1 keeps its order."""

    space = "limited"

    async def act(self, process):
        n, key = next(self.numbers), self.random.choice([*LIMITS])
        terms = {"limit_key": key, "at_once": LIMITS[key], "priority": len(key), "backoff": 0.01, "keep_for": _KEPT}
        with self.ledger.writing((key, n)):
            await process.client.space(self.space).eval(key, call("sums:add", n), attempts=None, **terms)

    async def audit(self, process):
        space = process.client.space(self.space)
        started = [(await space.handle(each["id"]).result())[1] for each in await space.evals(limit=10_000)][::-1]
        self.ledger.balance(done := await space.in_many(...))
        _require_order((key, started.index(n)) for key, n in done if LIMITS[key] == 1)


class Graphs(Evaluating):
    """Evals that await others, in another space too: after failures and retries each has one result, the right one."""

    space, fatal = "graphs", 0.5

    async def act(self, process):
        n = next(self.numbers) // 2  # so that two try for each `once` key
        self.ledger.possible.add(total := ("total", n, 3 * n + 1))  # another process may write it, if this one fails
        if self.random.random() < 0.5:
            await self._submit(process.client, n)
        else:
            async with process.client.transaction() as tx:
                await self._submit(tx, n)
                await self.dawdle(process)
        self.ledger.written.add(total)

    async def _submit(self, scope, n):
        space, terms = scope.space(self.space), {"attempts": None, "keep_for": _KEPT}
        first = await space.submit(call("sums:add", n), delay=self.random.choice([None, 0.2]), **terms)
        second = await scope.space("sums").submit(expr("n + 1", n=n), **terms)
        await space.eval("total", n, call("sums:add", n, result_of(first), result_of(second)), once=n, **terms)

    async def audit(self, process):
        self.ledger.balance(await process.client.space(self.space).in_many(...))
        dead = await process.client.space(f"{self.space}.dead").in_many(...)
        assert all(each[0] == "total" for each in dead), f"dead, though retried: {dead}"


class Ticks(Workload):
    """A schedule that every process gives again and again: no tick writes twice, and none is missed in the calm."""

    EVERY = 0.5

    async def prepare(self, process):
        await self.act(process)
        self.anchor = (await process.client.space("ticks").schedules())[0]["next"].timestamp()

    async def act(self, process):
        await process.client.space("ticks").schedule("clock", "tick", every=self.EVERY)

    async def audit(self, process):
        space = process.client.space("ticks")
        await process.sleep(5 * self.EVERY)
        await space.unschedule("clock")
        ticks = [
            int((tick.meta.time.timestamp() - self.anchor) / self.EVERY + 1e-4) for tick in await space.in_many(...)
        ]
        assert ticks == sorted(set(ticks)), f"doubled: {ticks}"
        assert ticks[-4:] == [*range(ticks[-1] - 3, ticks[-1] + 1)], f"lost: {ticks[-4:]}"


def _require_order(entries):
    latest = {}
    for key, place in entries:
        assert place > latest.get(key, -1), f"out of order: {key}"
        latest[key] = place


JOBS = [Orders, Limited, Graphs, Ticks]
