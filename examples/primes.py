"""Count primes in parallel with `eval`.

    python examples/primes.py [LIMIT]

Each block of numbers is one live tuple, which becomes ("primes", start, [...]) when its function returns. A block
needs the primes up to its square root, so it reads them from the earlier blocks, and waits if they are not done.
It runs on a server of its own, unless LINDA_URL names one.
"""

import argparse
import os
import secrets
from itertools import chain, takewhile
from math import isqrt

from linda_client import Space, call, connect, embedded, formal

BLOCK = 20_000


def is_prime(n: int, *smaller_primes: list[int]) -> bool:
    return all(n % p for p in takewhile(lambda p: p * p <= n, chain(*smaller_primes)))


def primes_between(ts: Space, start: int, stop: int) -> list[int]:
    needed = range(0, min(start, isqrt(stop) + 1), BLOCK)
    known = [p for earlier in needed for p in ts.rd("primes", earlier, formal("found", list)).found]
    found: list[int] = []
    for n in range(max(start, 2), stop):
        if is_prime(n, known, found):
            found.append(n)
    return found


def primes_below(ts: Space, limit: int) -> list[int]:
    # Evals start in the order they are made, so the block that one waits for is always under way.
    with ts.evaluators():
        blocks = [
            ts.eval("primes", start, call(primes_between, ts, start, min(start + BLOCK, limit)))
            for start in range(0, limit, BLOCK)
        ]
        return [p for block in blocks for p in block.result()[2]]


def main() -> None:
    parser = argparse.ArgumentParser(description="Count the primes below a limit, on every core.")
    parser.add_argument("limit", type=int, nargs="?", default=200_000)
    limit = parser.parse_args().limit
    if limit < 3:
        parser.error("the limit must be 3 or more")

    with connect() if os.environ.get("LINDA_URL") else embedded() as linda:
        ts = linda.space(f"primes-{secrets.token_hex(4)}")
        try:
            primes = primes_below(ts, limit)
        finally:
            ts.drop()
    print(f"primes below {limit:,}: {len(primes):,}, the largest {primes[-1]:,}")


if __name__ == "__main__":
    main()
