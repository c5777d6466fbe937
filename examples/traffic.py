"""A car hears of the traffic around it, wherever it is.

    python examples/traffic.py

`distance` is written out into the guard, so the server does the filtering, and driving on only updates a parameter.
The example runs on a server of its own, unless LINDA_URL names one.
"""

import os
from math import sqrt

from linda_client import Sink, connect, embedded, on

READINGS = [(12.0, 3.0, 4.0), (55.0, 4.0, 4.0), (31.0, 21.0, 2.0), (80.0, 38.0, -1.0)]


def distance(a: float, b: float) -> float:
    return sqrt(a * a + b * b)


class TrafficMonitor(Sink):
    def __init__(self) -> None:
        self.x, self.y, self.reach = 0.0, 0.0, 5.0

    @on("example-traffic", when=lambda self, x, y: distance(self.x - x, self.y - y) <= self.reach, pull=True)
    def density(self, rate: float, x: float, y: float) -> None:
        print(f"at km {self.x:g}: {rate:g} cars a minute at ({x:g}, {y:g})")


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        roads, monitor = client.space("example-traffic"), TrafficMonitor()
        client.attach(monitor)
        for x in (0.0, 20.0, 40.0):
            monitor.x = x
            client.flush()
            roads.publish_many(("density", rate, east, north) for rate, east, north in READINGS)
            monitor.next("density", timeout=30)
        client.detach(monitor)
        roads.drop()


if __name__ == "__main__":
    main()
