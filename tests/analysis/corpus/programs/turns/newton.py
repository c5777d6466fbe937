"""Newton's method, with the estimate in the space and its error on show."""

from linda_client import connect, formal


def improve(client, target):
    with client.transaction() as tx:
        ts = tx.space("newton")
        old = ts.in_("estimate", formal("x", float))
        new = (old.x + target / old.x) / 2
        ts.out("estimate", new)
    return abs(new * new - target)


with connect() as client:
    ts = client.space("newton")
    ts.out("estimate", 1.0)
    while ts.rdp("error", formal("size", float), where=lambda size: size < 0.000001) is None:
        ts.out("error", improve(client, 2.0), replace=("error", float))
    assert round(ts.rd("estimate", float)[1], 3) == 1.414
