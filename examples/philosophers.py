"""The dining philosophers, who cannot deadlock because each takes both forks or neither.

    python examples/philosophers.py [--seats 5] [--meals 10]

Each philosopher is a process. The forks are held, so they return to the table even if their holder dies. The example
runs on a server of its own, unless LINDA_URL names one.
"""

import argparse
import multiprocessing
import os
import secrets
from contextlib import ExitStack

from linda_client import Space, connect, embedded, pattern


def dine(table: Space, seat: int, seats: int, meals: int) -> None:
    forks = pattern("fork(a) as left, fork(b) as right", a=seat, b=(seat + 1) % seats)
    table.rd("dinner is served")
    for _ in range(meals):
        with table.hold(forks):
            table.publish("eats", seat)
            table.publish("thinks", seat)


def observe(table: Space, seats: int, meals: int) -> tuple[list[int], int]:
    """Serve dinner. Returns each seat's meals, and how often one began while a neighbour was eating."""
    eating: set[int] = set()
    eaten, clashes = [0] * seats, 0
    with table.subscribe(str, int) as events:
        table.out("dinner is served")
        while sum(eaten) < seats * meals:
            what, seat = events.next()
            if what == "eats":
                clashes += not eating.isdisjoint({(seat - 1) % seats, (seat + 1) % seats})
                eating.add(seat)
            else:
                eating.remove(seat)
                eaten[seat] += 1
    return eaten, clashes


def main() -> None:
    parser = argparse.ArgumentParser(description="The dining philosophers.")
    parser.add_argument("--seats", type=int, default=5)
    parser.add_argument("--meals", type=int, default=10)
    options = parser.parse_args()
    seats, meals = options.seats, options.meals
    if seats < 2 or meals < 1:
        parser.error("it takes at least two seats and one meal")

    with connect() if os.environ.get("LINDA_URL") else embedded() as client, ExitStack() as cleanup:
        table = client.space(f"table-{secrets.token_hex(4)}")
        cleanup.callback(table.drop)
        table.out_many(("fork", seat) for seat in range(seats))
        spawn = multiprocessing.get_context("spawn")
        diners = [spawn.Process(target=dine, args=(table, seat, seats, meals), daemon=True) for seat in range(seats)]
        for diner in diners:
            diner.start()
        eaten, clashes = observe(table, seats, meals)
        for diner in diners:
            diner.join()
        print("meals by seat:", eaten)
        print("meals beside an eating neighbour:", clashes)
        print("forks back on the table:", table.count("fork", int))


if __name__ == "__main__":
    main()
