"""A barrier that counts arrivals: everybody waits to read the full count."""

from concurrent.futures import ThreadPoolExecutor

from linda_client import connect, formal

PARTIES = 3


def arrive(ts):
    gate = ts.in_("arrived", formal("so_far", int))
    ts.out("arrived", gate.so_far + 1)
    ts.rd("arrived", PARTIES)


def party(ts, number):
    ts.out("before", number)
    arrive(ts)
    return ts.count("before", int)


def main():
    with connect() as client, ThreadPoolExecutor(PARTIES) as pool:
        ts = client.space("counted-barrier")
        ts.out("arrived", 0)
        seen = [pool.submit(party, ts, number) for number in range(PARTIES)]
        assert [each.result() for each in seen] == [PARTIES] * PARTIES
        ts.in_many("before", int)


main()
