"""A sink hears of rooms that are too warm."""

import queue

from linda_client import Sink, connect, on


class Thermostat(Sink):
    def __init__(self):
        self.limit = 25.0
        self.alarms = queue.Queue()

    @on("house", when=lambda self, degrees: degrees > self.limit and degrees < 100)
    def temperature(self, room: str, degrees: float):
        self.alarms.put(room)


with connect() as client:
    thermostat = Thermostat()
    client.attach(thermostat)
    house = client.space("house")
    house.publish("temperature", "cellar", 12.0)
    house.publish("temperature", "attic", 31.5)
    assert thermostat.alarms.get() == "attic"
