"""A shared counter, as in every introduction to Linda."""

import threading

import linda_client

ts = linda_client.connect().space("counting")


def bump(times):
    for _ in range(times):
        _, value = ts.in_("counter", int)
        ts.out("counter", value + 1)


ts.out("counter", 0)
threads = [threading.Thread(target=bump, args=(5,)) for _ in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert ts.rd("counter", int)[1] == 15
