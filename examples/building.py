"""Tell me when anyone enters the building.

    python examples/building.py

Sensors publish one class of event, and each subscriber picks its own slice of it: one sensor, one badge, or all. The
example runs on a server of its own, unless LINDA_URL names one.
"""

import os
import secrets
from contextlib import ExitStack

from linda_client import SchemaError, connect, embedded, template

FRONT_DOOR, LAB, CANTEEN = 29, 30, 31
SIGHTINGS = [(17, FRONT_DOOR), (17, LAB), (42, FRONT_DOOR), (42, CANTEEN), (17, CANTEEN)]


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client, ExitStack() as cleanup:
        building = client.space(f"building-{secrets.token_hex(4)}")
        cleanup.callback(building.drop)
        building.advertise("Seen(badge:int, sensor:int)")
        entries = cleanup.enter_context(building.subscribe(template("Seen(P, door)", door=FRONT_DOOR)))
        trail = cleanup.enter_context(building.subscribe(template("Seen(17, R)")))
        meals = cleanup.enter_context(building.subscribe(template("Seen(...)"), where=f"sensor == {CANTEEN}"))

        building.publish_many(("Seen", badge, sensor) for badge, sensor in SIGHTINGS)
        for _ in range(2):
            print(f"badge {entries.next().P} entered the building")
        print("badge 17 passed sensors", [trail.next().R for _ in range(3)])
        print("the canteen saw badges", [meals.next().badge for _ in range(2)])

        try:
            building.publish("Seen", "a visitor", FRONT_DOOR)
        except SchemaError as error:
            print("refused:", error)


if __name__ == "__main__":
    main()
