"""Orders are claimed one at a time for each customer, and a bad one goes to the dead space."""

from linda_client import connect, formal

ORDER = "order", formal("customer", str), formal("total", float)
with connect() as client:
    shop = client.space("checkout")
    shop.out("order", "ann", 12.5)
    shop.out("order", "bob", -1.0)
    shop.out("order", "ann", 7.5)
    for claim in shop.claims(*ORDER, by="customer", until_empty=True):
        with claim:
            if claim.match.total < 0:
                claim.fail("a negative total")
            else:
                claim.space("receipts").out("receipt", claim.match.customer, claim.match.total)
    assert len(client.space("receipts").in_many("receipt", "ann", float)) == 2
    assert client.space("checkout.dead").rd("order", str, float).meta.error == "a negative total"
