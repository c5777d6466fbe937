"""Three ways to say "tell me when", each of which the server filters.

    python examples/subscriptions.py

A stock falls below a limit that changes, someone else edits a document, and a badge enters a building. The example
runs on a server of its own, unless LINDA_URL names one.
"""

import os
import secrets

from linda_client import SchemaError, Space, Subscription, connect, embedded, formal, template

FRONT_DOOR, LAB, CANTEEN = 29, 30, 31
SIGHTINGS = [(17, FRONT_DOOR), (17, LAB), (42, FRONT_DOOR), (42, CANTEEN), (17, CANTEEN)]


def watch_a_stock(market: Space) -> None:
    """The guard compares each quote with the one before, so only the crossing of the limit reaches the subscriber."""
    crossing = "prev is not None and price < limit <= prev.price"
    with market.subscribe("quote", "ACME", formal("price", float), where=crossing, params={"limit": 10.0}) as alerts:
        market.publish("quote", "GLOBEX", 3.0)
        market.publish_many(("quote", "ACME", price) for price in (10.4, 10.1, 9.8, 9.6))
        print(f"ACME dropped below 10.00, to {alerts.next().price:.2f}")

        alerts.update(limit=9.0)
        market.publish_many(("quote", "ACME", price) for price in (10.2, 9.5, 8.7, 8.1))
        print(f"ACME dropped below 9.00, to {alerts.next().price:.2f}")


def save(documents: Space, title: str, text: str) -> None:
    documents.out("document", title, text, replace=("document", title, str))


def changes_by_others(documents: Space, title: str, me: str) -> Subscription:
    return documents.subscribe("document", title, formal("text", str), where="meta.source != me", params={"me": me})


def share_a_document(url: str, space: str) -> None:
    """The guard compares the writer's name with the subscriber's, so nobody hears of their own saves."""
    with connect(url, name="author") as author, connect(url, name="reviewer") as reviewer:
        changes = {
            "reviewer": changes_by_others(reviewer.space(space), "the plan", me="reviewer"),
            "author": changes_by_others(author.space(space), "the plan", me="author"),
        }
        save(author.space(space), "the plan", "Ship in May.")
        save(reviewer.space(space), "the budget", "Spend less.")
        save(reviewer.space(space), "the plan", "Ship in June.")
        for name, subscription in changes.items():
            change = subscription.next()
            print(f"{name} hears that {change.meta.source} changed the plan: {change.text}")
        print("the plan now says:", author.space(space).rd("document", "the plan", formal("text")).text)


def watch_a_building(building: Space) -> None:
    """Sensors publish one class of event, and each subscriber picks its part: one sensor, or one badge."""
    building.advertise("Seen(badge:int, sensor:int)")
    with (
        building.subscribe(template("Seen(P, door)", door=FRONT_DOOR)) as entries,
        building.subscribe(template("Seen(17, R)")) as trail,
        building.subscribe(template("Seen(...)"), where=f"sensor == {CANTEEN}") as meals,
    ):
        building.publish_many(("Seen", badge, sensor) for badge, sensor in SIGHTINGS)
        for _ in range(2):
            print(f"badge {entries.next().P} entered the building")
        print("badge 17 passed sensors", [trail.next().R for _ in range(3)])
        print("the canteen saw badges", [meals.next().badge for _ in range(2)])

    try:
        building.publish("Seen", "a visitor", FRONT_DOOR)
    except SchemaError as error:
        print("refused:", error)


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        ts = client.space(f"subscriptions-{secrets.token_hex(4)}")
        try:
            watch_a_stock(ts)
            print()
            share_a_document(client.url, ts.name)
            print()
            watch_a_building(ts)
        finally:
            ts.drop()


if __name__ == "__main__":
    main()
