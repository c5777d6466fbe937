"""Tell me when this stock drops below my limit.

    python examples/stock_alert.py

The server judges each quote against the one before, so only the moment of crossing reaches the subscriber. The limit
changes while the subscription runs. The example runs on a server of its own, unless LINDA_URL names one.
"""

import os
import secrets
from contextlib import ExitStack

from linda_client import Subscription, connect, embedded, formal

CROSSING = "prev is not None and price < limit <= prev.price"


def report(alerts: Subscription, limit: float) -> None:
    quote = alerts.next()
    print(f"{quote[1]} dropped below {limit:.2f}, to {quote.price:.2f}")


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client, ExitStack() as cleanup:
        market = client.space(f"market-{secrets.token_hex(4)}")
        cleanup.callback(market.drop)
        with market.subscribe(
            "quote", "ACME", formal("price", float), where=CROSSING, params={"limit": 10.0}
        ) as alerts:
            market.publish("quote", "GLOBEX", 3.0)
            market.publish_many(("quote", "ACME", price) for price in (10.4, 10.1, 9.8, 9.6))
            report(alerts, 10.0)

            alerts.update(limit=9.0)
            market.publish_many(("quote", "ACME", price) for price in (10.2, 9.5, 8.7, 8.1))
            report(alerts, 9.0)


if __name__ == "__main__":
    main()
