"""A consumer group bills each trip exactly once."""

from linda_client import connect, formal


def ride(city):
    city.publish("trip", "ann", 3.0)
    city.publish("trip", "bob", 0.0)
    city.publish("trip", "ann", 4.5)


with connect() as client:
    city = client.space("taxis")
    with city.subscribe(
        "trip", formal("rider", str), formal("km", float), where="km > 0", group="billing", by="rider"
    ) as trips:
        ride(city)
        for claim in trips.claims(until_empty=True):
            with claim:
                claim.space("fares").out("fare", claim.match.rider, claim.match.km * 2)
    assert sum(fare for _, _, fare in client.space("fares").in_many("fare", str, float)) == 15.0
