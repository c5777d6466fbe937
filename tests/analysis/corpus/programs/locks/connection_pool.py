"""A semaphore of numbered connections, given back in a `finally`."""

import json
from concurrent.futures import ThreadPoolExecutor

from linda_client import connect, template


class Pool:
    def __init__(self, space, size):
        self._space = space
        space.out_many(("connection", n) for n in range(size))

    def query(self, text):
        lent = self._space.in_(template('("connection", ?number:int)'))
        try:
            return json.loads(text)
        finally:
            self._space.out("connection", lent.number)


if __name__ == "__main__":
    with connect() as client, ThreadPoolExecutor(4) as threads:
        pool = Pool(client.space("pool"), 2)
        assert sum(threads.map(pool.query, "12345")) == 15
