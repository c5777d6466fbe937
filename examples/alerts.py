"""A price-alert service that loses no alert when it is restarted, and notices when its feed falls silent.

    python examples/alerts.py

Prices, rules and alerts are all tuples, so the service keeps nothing of its own and users change rules while it runs.
Its subscriptions are durable: what happens while it is down waits for it. An event may then come twice, so each alert
is written with a `once` key. It runs on a server of its own, which is restarted too, unless LINDA_URL names one.
"""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from linda_client import Client, Match, Space, connect, embedded, formal

SILENCE = 1.0  # seconds without a price until the watchdog barks


def quote(market: Space, symbol: str, price: float) -> None:
    """The feed. A price carries the one before it, so that a fall through a limit shows in a single event."""
    current = market.rdp("price", symbol, formal("price", float), float)
    market.out("price", symbol, price, current.price if current else price, replace=("price", symbol, float, float))
    market.out("heartbeat", ttl=SILENCE, replace=("heartbeat",))
    print(f"{symbol} is at {price}")


def set_rule(market: Space, user: str, symbol: str, limit: float) -> None:
    market.out("rule", user, symbol, limit, replace=("rule", user, symbol, float))
    print(f"{user} asks to hear when {symbol} falls below {limit}")


def read_alert(market: Space, user: str) -> None:
    with market.claim("alert", user, formal("text", str), timeout=30) as claim:  # it stays if showing it fails
        print(f"  to {user}: {claim.match.text}")


@contextmanager
def service(market: Space) -> Iterator[None]:
    def alert(user: str, text: str, cause: Match) -> None:
        market.out("alert", user, text, once=(user, cause.meta.seq), once_for=24 * 3600)

    def check_rules(tick: Match) -> None:
        price, before = tick.price, tick.before
        rules = ("rule", formal("user", str), tick.symbol, formal("limit", float))
        for rule in market.rd_many(rules, where=lambda limit: price < limit <= before):
            alert(rule.user, f"{tick.symbol} fell to {price}, below {rule.limit}", tick)

    def bark(heartbeat: Match) -> None:
        alert("operator", "the feed is silent", heartbeat)

    prices = ("price", formal("symbol", str), formal("price", float), formal("before", float))
    with (
        market.subscribe(prices, where="price < before", durable="rules", callback=check_rules),
        # Only a heartbeat that is not replaced in time expires.
        market.subscribe("heartbeat", on=("expire",), durable="watchdog", callback=bark),
    ):
        yield


def before_the_restart(market: Space) -> None:
    with service(market):
        set_rule(market, "user-1", "ACME", 10.0)
        set_rule(market, "user-2", "ACME", 5.0)
        quote(market, "GLOBEX", 3.0)
        quote(market, "ACME", 12.0)
        quote(market, "ACME", 9.5)
        read_alert(market, "user-1")

        set_rule(market, "user-2", "ACME", 9.0)
        quote(market, "ACME", 8.5)
        read_alert(market, "user-2")
        set_rule(market, "user-1", "ACME", 8.0)
    print("the service is down")
    quote(market, "ACME", 7.0)


def after_the_restart(market: Space) -> None:
    with service(market):
        print("the service is back")
        read_alert(market, "user-1")
        read_alert(market, "operator")
    prices = market.rd_many("price", formal("symbol", str), formal("price", float), float)
    print("current prices:", ", ".join(f"{each.symbol} {each.price}" for each in prices))
    print(
        "alerts that users have not read:", market.count("alert", formal("user", str), str, where="user != 'operator'")
    )


def start(store: Path) -> Client:
    return connect() if os.environ.get("LINDA_URL") else embedded(store)


def main() -> None:
    name = f"alerts-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "alerts.db")
        with start(store) as client:
            before_the_restart(client.space(name))
        with start(store) as client:
            after_the_restart(client.space(name))
            client.space(name).drop()


if __name__ == "__main__":
    main()
