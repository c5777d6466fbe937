"""A busy shop to watch on the dashboard, until Ctrl-C.

    make demo

Orders come in waves. Cashiers claim them, and some cards are declined for good. Packers share one label printer, and a
manager listens for large orders. It runs on a server of its own, on a free port, unless LINDA_URL names one.
"""

import itertools
import logging
import math
import os
import random
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Thread

from linda_client import Client, Unavailable, connect, embedded, formal

GOODS = {"kettle": 35.0, "lamp": 60.0, "chair": 140.0, "bicycle": 480.0}
CAPACITY = 60  # of each queue, so that a rush holds back the stage before it


def customers(client: Client) -> None:
    for number in itertools.count(1):
        item, price = random.choice(list(GOODS.items()))
        client.space("orders").out("order", number, item, price * random.randint(1, 3))
        time.sleep(random.expovariate(12 + 9 * math.sin(number / 60)))


def cashier(client: Client) -> None:
    order = ("order", formal("number", int), formal("item", str), formal("total", float))
    for claim in client.space("orders").claims(order, attempts=3, backoff=0.5):
        with claim:
            time.sleep(random.uniform(0.05, 0.3))
            if claim.match.number % 50 == 7:
                raise ValueError("the card was declined")
            claim.space("packing").out("parcel", claim.match.number, claim.match.item)


def packer(client: Client) -> None:
    for claim in client.space("packing").claims("parcel", formal("number", int), formal("item", str)):
        with claim:
            time.sleep(random.uniform(0.1, 0.3))
            with client.space("tools").hold("printer"):
                time.sleep(0.05)
            claim.space("shipped").out("shipped", claim.match.number, claim.match.item, ttl=60)


def manager(client: Client) -> None:
    order = ("order", int, formal("item", str), formal("total", float))
    with client.space("orders").subscribe(order, where="total > large", params={"large": 1000.0}) as large_orders:
        for each in large_orders:
            client.space("office").out("note", f"a large order: {each.item}, {each.total:.2f}", ttl=30)


def play(role: Callable[[Client], None], client: Client) -> None:
    with suppress(Unavailable):  # closing the client ends its waits
        role(client)


def show(client: Client) -> None:
    orders, parcels = client.space("orders").count("order", ...), client.space("packing").count("parcel", ...)
    shipped, declined = client.space("shipped").count("shipped", ...), client.space("orders.dead").count("order", ...)
    print(f"{orders} to pay, {parcels} to pack, {shipped} shipped in the last minute, {declined} declined", flush=True)
    for note in client.space("office").in_many("note", formal("text", str)):
        print(f"  the manager notes {note.text}", flush=True)


def main() -> None:
    logging.getLogger("linda_client").setLevel(logging.CRITICAL)  # the dashboard has the tracebacks
    with connect() if os.environ.get("LINDA_URL") else embedded() as host, ExitStack() as staff:
        print(f"The dashboard is at {host.url}/ and Ctrl-C stops the demo.", flush=True)
        host.space("orders").configure(capacity=CAPACITY)
        host.space("packing").configure(capacity=CAPACITY)
        host.space("tools").out("printer", once=True)
        for role, headcount in [(manager, 1), (cashier, 2), (packer, 3), (customers, 1)]:
            for number in range(1, headcount + 1):
                client = staff.enter_context(connect(host.url, name=f"{role.__name__}-{number}"))
                Thread(target=play, args=(role, client), daemon=True).start()
        while True:
            time.sleep(1)
            show(host)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
