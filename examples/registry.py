"""A registry of services that announce themselves, and vanish when they die.

    python examples/registry.py

An announcement is an ephemeral tuple, so a service sends no heartbeats and nobody sweeps up after it. The example runs
on a server of its own, unless LINDA_URL names one.
"""

import multiprocessing
import os
import secrets
from contextlib import ExitStack
from multiprocessing.process import BaseProcess

from linda_client import Space, connect, embedded, formal

GRACE = 0.2  # seconds until a dead service's announcement goes


def serve(url: str, space: str, kind: str, name: str) -> None:
    with connect(url, grace=GRACE) as client:
        registry = client.space(space)
        registry.out("service", kind, name, ephemeral=True)
        registry.in_("retire", name)


def launch(url: str, registry: Space, kind: str, name: str, cleanup: ExitStack) -> BaseProcess:
    service = multiprocessing.get_context("spawn").Process(target=serve, args=(url, registry.name, kind, name))
    service.start()
    cleanup.callback(service.join)
    cleanup.callback(service.kill)
    registry.rd("service", kind, name)  # looking a service up also waits for it
    return service


def show(registry: Space, moment: str) -> None:
    services = registry.rd_many("service", formal("kind", str), formal("name", str))
    print(f"{moment}:", ", ".join(f"{service.name} ({service.kind})" for service in services))


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client, ExitStack() as cleanup:
        registry = client.space(f"registry-{secrets.token_hex(4)}")
        cleanup.callback(registry.drop)
        east = launch(client.url, registry, "search", "east", cleanup)
        launch(client.url, registry, "search", "west", cleanup)
        launch(client.url, registry, "mail", "post", cleanup)
        show(registry, "at first")

        east.kill()
        registry.wait_empty("service", str, "east")
        show(registry, "east was killed")
        print("searches now go to", registry.rd("service", "search", formal("name", str)).name)

        registry.out("retire", "post")
        registry.wait_empty("service", str, "post")
        show(registry, "post retired")


if __name__ == "__main__":
    main()
