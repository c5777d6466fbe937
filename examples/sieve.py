"""The sieve of Eratosthenes, as a pipeline of live tuples.

    python examples/sieve.py [COUNT]

Each prime is a process that waits for numbers from the prime before it, and passes on those that it does not divide.
A number that passes them all starts the next process. All are alive until the end, however few the cores: the pool of
evaluators grows while its processes wait. Then each turns into the tuple ("prime", p).
It runs on a server of its own, unless LINDA_URL names one.
"""

import argparse
import os
import secrets

from linda_client import Space, call, connect, current_job, embedded, formal

END = 0


def sift(prime: int) -> int:
    ts = current_job().space
    following = None
    ts.out("verdict", prime, True)
    while (n := ts.in_("for", prime, formal("n", int)).n) != END:
        if n % prime == 0:
            ts.out("verdict", n, False)
        elif following:
            ts.out("for", following, n)
        else:
            following = n
            ts.eval("prime", call(sift, n))
    if following:
        ts.out("for", following, END)
    return prime


def first_primes(ts: Space, count: int) -> list[int]:
    with ts.evaluators(max_processes=count):
        ts.eval("prime", call(sift, 2))
        n, found = 2, 0
        while (found := found + ts.in_("verdict", n, formal("is_prime", bool)).is_prime) < count:
            n += 1
            ts.out("for", 2, n)
        print(f"live tuples: {len(ts.evals('running'))}")
        ts.out("for", 2, END)
        return sorted(ts.in_("prime", formal("p", int)).p for _ in range(count))


def main() -> None:
    parser = argparse.ArgumentParser(description="Find the first primes, with a process for each.")
    parser.add_argument("count", type=int, nargs="?", default=40)
    count = parser.parse_args().count
    if not 1 <= count <= 100:
        parser.error("the count must be from 1 to 100")

    with connect() if os.environ.get("LINDA_URL") else embedded() as linda:
        ts = linda.space(f"sieve-{secrets.token_hex(4)}")
        try:
            print(*first_primes(ts, count))
        finally:
            ts.drop()


if __name__ == "__main__":
    main()
