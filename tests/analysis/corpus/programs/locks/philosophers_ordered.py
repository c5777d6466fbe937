"""Dining philosophers who pick up the fork with the lower number first."""

import threading
import time

from linda_client import connect

SEATS = 3
table = connect().space("ordered-table")
hungry = threading.Barrier(SEATS)
meals = []


def philosopher(seat):
    first, second = sorted((seat, (seat + 1) % SEATS))
    for _ in range(2):
        hungry.wait()
        with table.hold("fork", first):
            time.sleep(0.03)
            with table.hold("fork", second):
                meals.append(seat)


for number in range(SEATS):
    table.out("fork", number)
diners = [threading.Thread(target=philosopher, args=(seat,)) for seat in range(SEATS)]
for diner in diners:
    diner.start()
for diner in diners:
    diner.join()
assert len(meals) == 2 * SEATS
