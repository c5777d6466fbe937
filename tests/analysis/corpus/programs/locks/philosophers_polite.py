"""Dining philosophers who put the first fork down when the second is not there."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from linda_client import connect


def dine(table, mine, theirs):
    while True:
        with table.hold("fork", mine):
            if table.inp("fork", theirs) is not None:
                table.out("fork", theirs)
                return "fed"
        time.sleep(random.random() / 100)


with connect() as client, ThreadPoolExecutor(3) as pool:
    table = client.space("polite-table")
    table.out_many([("fork", 0), ("fork", 1), ("fork", 2)])
    dinners = [pool.submit(dine, table, seat, (seat + 1) % 3) for seat in range(3)]
    assert [dinner.result() for dinner in dinners] == ["fed"] * 3
