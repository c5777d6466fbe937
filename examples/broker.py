"""A broker that buys what is cheap, for as long as it has money to spare.

    python examples/broker.py

The server filters the quotes. `self.factor * self.target` is one parameter there, and the test of the balance is a
switch. The most that the broker will ever pay stays in this process. The example runs on a server of its own, unless
LINDA_URL names one.
"""

import os

from linda_client import Sink, connect, embedded, local, on


class Broker(Sink):
    ceiling = local(95.0)

    def __init__(self, balance: float) -> None:
        self.balance, self.reserve = balance, 5000.0
        self.factor, self.target = 0.9, 100.0

    @on(
        "example-market",
        when=lambda self, price: (
            self.balance > self.reserve and price < self.factor * self.target and price <= self.ceiling
        ),
    )
    def quote(self, org: str, price: float) -> None:
        self.balance -= 10 * price
        print(f"bought 10 {org} at {price:.2f}, leaving {self.balance:.2f}")

    @on("example-market")
    def statement(self) -> float:
        return self.balance


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        market, broker = client.space("example-market"), Broker(balance=6500.0)
        client.attach(broker)

        def session(title: str, *prices: float) -> None:
            print(title)
            market.publish_many(("quote", "ACME", price) for price in prices)
            print(f"balance: {market.request('statement', to=Broker, timeout=30):.2f}")

        session("buying below 90", 93.0, 88.0, 91.0)
        broker.target = 120.0
        session("buying below 108, but never above 95", 99.0, 94.0, 60.0)
        broker.balance += 1000.0
        session("after a deposit", 70.0)
        client.detach(broker)
        market.drop()


if __name__ == "__main__":
    main()
