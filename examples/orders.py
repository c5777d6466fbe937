"""Three services of a shop, which hear of the same orders: billing, an alert on the mean, and reminders.

    python examples/orders.py

Two replicas of billing share the orders as a consumer group. One attempt fails, and still each order gets one invoice,
and each customer's invoices are in order. The example runs on a server of its own, unless LINDA_URL names one.
"""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from linda_client import Space, connect, embedded, formal, pattern

ORDER = "order", formal("id", int), formal("customer", str), formal("amount", int)
UNPAID = pattern("order(?id, ?customer, _), not payment(?id)")
ORDERS = [(1, "ann", 20), (2, "bob", 30), (3, "ann", 40), (4, "bob", 900), (5, "ann", 10), (6, "bob", 20)]
RISES = "avg > 200 and (prev is None or prev.avg <= 200)"


def bill(shop: Space) -> None:
    """One replica of billing. An order and its invoice commit together, so a failed attempt leaves no invoice."""
    with shop.subscribe(*ORDER, group="billing", by="customer", backoff=0.1, existing=True) as orders:
        # A real service would leave out until_empty, and run on. By default the loop logs a failure and goes on.
        for claim in orders.claims(until_empty=True, on_error="raise"):
            try:
                with claim:
                    claim.space(shop.name).out("invoice", claim.match.customer, claim.match.id)
                    if (claim.match.id, claim.attempt) == (1, 1):
                        raise ConnectionError("the bank did not answer")
            except ConnectionError as error:
                print(f"order {claim.match.id} will be tried again: {error}")


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client, ExitStack() as cleanup:
        shop = client.space(f"shop-{secrets.token_hex(4)}")
        cleanup.callback(shop.drop)
        with (
            shop.subscribe(*ORDER, by="customer", within=60, aggregate={"avg": "mean(amount)"}, where=RISES) as alerts,
            shop.subscribe(UNPAID, within=1, durable="reminders") as reminders,
        ):
            with client.transaction() as tx:  # the payments are in time, however slow this machine is
                tx.space(shop.name).out_many(("order", *order) for order in ORDERS)
                tx.space(shop.name).out_many(("payment", id) for id in (1, 2, 4, 6))

            with ThreadPoolExecutor() as replicas:
                list(replicas.map(bill, [shop, shop]))
            for customer in "ann", "bob":
                print(f"invoices for {customer}: {[m[2] for m in shop.rd_many('invoice', customer, int)]}")

            alert = alerts.next()
            print(f"alert: with order {alert.id}, the mean of {alert.customer} rose to {alert.avg:.2f}")

            for unpaid in reminders.next(), reminders.next():
                print(f"reminder to {unpaid.customer}: order {unpaid.id} is not paid")


if __name__ == "__main__":
    main()
