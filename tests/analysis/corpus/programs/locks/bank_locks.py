"""A bank that locks both accounts of a transfer, in the order of their names."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from linda_client import Space, connect, formal


class Bank:
    def __init__(self, ts: Space):
        self.ts = ts

    def open(self, name: str):
        self.ts.out("lock", name)
        self.ts.out("balance", name, 100.0)

    def balance(self, name: str) -> float:
        return self.ts.rd("balance", name, formal("amount", float)).amount

    def transfer(self, source: str, target: str, amount: float):
        low, high = sorted([source, target])
        with self.ts.hold("lock", low):
            time.sleep(0.03)
            with self.ts.hold("lock", high):
                self.ts.out("balance", source, self.balance(source) - amount, replace=("balance", source, float))
                self.ts.out("balance", target, self.balance(target) + amount, replace=("balance", target, float))


def customer(bank, doors, me, friend):
    for _ in range(2):
        doors.wait()
        bank.transfer(me, friend, 5.0)


with connect() as client:
    bank = Bank(client.space("bank"))
    bank.open("ann")
    bank.open("bob")
    doors = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(customer, bank, doors, "ann", "bob")
        pool.submit(customer, bank, doors, "bob", "ann")
    assert bank.balance("ann") == bank.balance("bob") == 100.0
