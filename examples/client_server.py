"""The classic client and server: several processes ask for squares, and one answers them in the order they asked.

    python examples/client_server.py [--clients 3] [--requests 4]

Neither side knows the other. A counter in the space numbers the requests, and each number is a return address.
It runs on a server of its own, unless LINDA_URL names one.
"""

import argparse
import os
import secrets
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from linda_client import Space, connect, embedded, formal

PATIENCE = 60  # seconds; if one side has died, the other raises Timeout


def server(ts: Space, requests: int) -> None:
    ts.out("server index", 1)
    for index in range(1, requests + 1):
        request = ts.in_("server", index, formal("request", int), timeout=PATIENCE).request
        print(f"server: request {index} is {request}")
        ts.out("client", index, request * request)


def ask(ts: Space, request: int) -> int:
    # Only one client at a time can have the counter, so each request gets a number of its own.
    _, index = ts.in_("server index", int, timeout=PATIENCE)
    ts.out("server index", index + 1)

    ts.out("server", index, request)
    response: int = ts.in_("client", index, formal("response", int), timeout=PATIENCE).response
    return response


def client(ts: Space, requests: range) -> dict[int, int]:
    return {request: ask(ts, request) for request in requests}


def run(ts: Space, clients: int, each: int) -> None:
    # A space can be pickled: in another process it is a new client of the same server.
    with ProcessPoolExecutor(clients, get_context("spawn")) as pool:
        running = [pool.submit(client, ts, range(n * each + 1, (n + 1) * each + 1)) for n in range(clients)]
        server(ts, clients * each)
        for number, answers in enumerate(running, 1):
            print(f"client {number}: {answers.result()}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Several client processes ask one server for squares.")
    parser.add_argument("--clients", type=int, default=3, help="processes that ask")
    parser.add_argument("--requests", type=int, default=4, help="requests of each")
    options = parser.parse_args()
    if min(options.clients, options.requests) < 1:
        parser.error("--clients and --requests must be 1 or more")

    with connect() if os.environ.get("LINDA_URL") else embedded() as linda:
        ts = linda.space(f"client-server-{secrets.token_hex(4)}")
        try:
            run(ts, options.clients, options.requests)
        finally:
            ts.drop()


if __name__ == "__main__":
    main()
