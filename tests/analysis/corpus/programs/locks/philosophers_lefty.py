"""Dining philosophers, of whom one reaches for the other fork first."""

import asyncio

from linda_client import aio


class Philosopher:
    def __init__(self, table, seat, seats):
        self.table = table
        self.left, self.right = seat, (seat + 1) % seats
        if seat == 0:
            self.left, self.right = self.right, self.left
        self.meals = 0

    async def eat(self):
        await self.table.in_("fork", self.left)
        try:
            await self.table.in_("fork", self.right)
            try:
                self.meals += 1
            finally:
                await self.table.out("fork", self.right)
        finally:
            await self.table.out("fork", self.left)


async def main(seats=4):
    async with aio.connect() as client:
        table = client.space("lefty-table")
        await table.out_many([("fork", n) for n in range(seats)])
        guests = [Philosopher(table, seat, seats) for seat in range(seats)]
        async with asyncio.TaskGroup() as group:
            for guest in guests:
                group.create_task(guest.eat())
        assert all(guest.meals == 1 for guest in guests)


asyncio.run(main())
