"""Replicas take turns at the leader's seat, and the leader reports its term."""

from threading import Thread

from linda_client import connect, formal


def lead(cluster, name):
    for term in range(1, 4):
        cluster.out("leading", name, term, replace=("leading", str, int))


def replica(name):
    with connect(name=name) as client:
        cluster = client.space("election")
        cluster.out("seat", once=True)
        with cluster.hold("seat", lease=5):
            lead(cluster, name)


replicas = [Thread(target=replica, args=(f"replica-{n}",)) for n in range(3)]
for each in replicas:
    each.start()
for each in replicas:
    each.join()
with connect() as observer:
    last = observer.space("election").rd("leading", formal("who", str), formal("term", int), where="term == 3")
    assert last.who.startswith("replica")
