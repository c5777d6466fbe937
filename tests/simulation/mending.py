"""The workloads in which operators `retry`, `clear` and `release`, while workers fail."""

from collections import Counter
from contextlib import aclosing, suppress

from linda_client import formal, pattern
from tests.simulation.ledger import DID_NOT_HAPPEN, Mishap
from tests.simulation.workloads import LEASES, Workload

FAR = "redeliveries-far"
GROUPS = {"singles": ("a", formal("n")), "pairs": (pattern(f'a(?n), b(?n) @ "{FAR}"'),)}


class Mended(Workload):
    """Work dies at its first failure, and operators release its holders. In the calm, what is dead is retried."""

    def __init__(self, world):
        super().__init__(world)
        self.name = type(self).__name__.lower()

    async def act(self, process):
        space, way = process.client.space(self.name), self.random.random()
        if way < 0.5:
            await self.produce(process)
        elif way < 0.85:
            await self.mend(process)
        else:
            for holder in await space.holders():
                await space.release(holder)

    async def work(self, process, claim, *receipt):
        await claim.space(f"{self.name}-receipts").out(*receipt)
        await process.sleep(self.random.choice([0, 0.02, 0.2]))
        if self.world.stormy and self.random.random() < 0.5:
            raise Mishap

    async def drain(self, process):
        space, dead = map(process.client.space, (self.name, f"{self.name}.dead"))
        while await self.is_busy(space) or await dead.count(...):
            await space.retry(...)
            await process.sleep(0.5)

    async def receipts(self, process):
        return await process.client.space(f"{self.name}-receipts").in_many(...)


class Repairs(Mended):
    """However often it dies, a job has one receipt; or else one `clear` has counted it, alive or dead."""

    def __init__(self, world):
        super().__init__(world)
        self.perhaps_cleared = Counter()

    async def produce(self, process):
        jobs = [("job", next(self.numbers)) for _ in range(3)]
        with self.ledger.writing(*jobs):
            await process.client.space(self.name).out_many(jobs, delay=self.random.choice([None, None, 0.3]))

    async def mend(self, process):
        if self.random.random() < 0.5 or not self.ledger.possible:
            await process.client.space(self.name).retry("job", formal("n"), where="n % 3 > 0")
            return
        job = self.random.choice(sorted(self.ledger.possible)[-6:])
        self.perhaps_cleared[job] += 1
        with suppress(*DID_NOT_HAPPEN):
            count = await process.client.space(self.name + self.random.choice(["", ".dead"])).clear(*job)
            self.ledger.took(*[job] * count)
        self.perhaps_cleared[job] -= 1

    async def serve(self, process):
        terms = {"lease": self.random.choice(LEASES), "attempts": 1, "timeout": self.timeout()}
        async with process.client.space(self.name).claim("job", int, **terms) as claim:
            await self.work(process, claim, claim.match)

    async def is_busy(self, space):
        return await space.count(..., state="any")

    async def audit(self, process):
        self.ledger.balance(await self.receipts(process), excused=+self.perhaps_cleared)


class Redeliveries(Mended):
    """A dead event goes back to its own group alone, and a dead match whole: each group has one receipt for it."""

    async def prepare(self, process):
        for group in GROUPS:
            await (await self._join(process, group)).close()

    async def produce(self, process):
        numbers = [next(self.numbers) for _ in range(2)]
        with self.ledger.writing(*((group, n) for group in GROUPS for n in numbers)):
            async with process.client.transaction() as tx:
                await tx.space(self.name).publish_many(("a", n) for n in numbers)
                await tx.space(FAR).publish_many(("b", n) for n in numbers)

    async def mend(self, process):
        space = process.client.space(self.random.choice([self.name, FAR]))
        await space.retry(..., subscription=self.random.choice([None, *GROUPS]))

    async def serve(self, process):
        """A member leaves when it has had nothing for a while, so that each group has some in the end."""
        async with self._join(process, group := self.random.choice([*GROUPS])) as member:
            terms = {"timeout": 0.3 if self.world.stormy else 3, "on_error": "raise"}
            async with aclosing(member.claims(self.random.choice(LEASES), **terms)) as claims:
                async for claim in claims:
                    with suppress(Mishap):
                        async with claim:
                            await self.work(process, claim, group, claim.match.n)

    async def is_busy(self, space):
        return any(each["lag"] for each in await space.subscriptions())

    async def audit(self, process):
        self.ledger.balance(await self.receipts(process))
        assert not (left := await process.client.space(f"{FAR}.dead").in_many(...)), f"left behind: {left}"
        await process.client.space(self.name).drop()

    def _join(self, process, group):
        return process.client.space(self.name).subscribe(*GROUPS[group], group=group, attempts=1)


MENDING = [Repairs, Redeliveries]
