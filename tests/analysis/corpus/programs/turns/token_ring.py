"""A token goes round a ring of stations, in the text notation."""

from threading import Thread

from linda_client import connect, template

SIZE = 3


class Station(Thread):
    def __init__(self, ring, index):
        super().__init__()
        self.ring, self.index = ring, index

    def run(self):
        for _ in range(2):
            token = self.ring.in_(template('("token", me, ?load:float)', me=self.index))
            self.ring.out("token", (self.index + 1) % SIZE, token.load + 0.5)


with connect() as client:
    ring = client.space("ring")
    stations = [Station(ring, index) for index in range(SIZE)]
    for station in stations:
        station.start()
    ring.out("token", 0, 0.0)
    for station in stations:
        station.join()
    assert ring.in_(template('("token", 0, ?load:float)')).load == 3.0
