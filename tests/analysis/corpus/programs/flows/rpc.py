"""A server answers calls by their ids, until it is told to stop."""

import threading
import uuid

from linda_client import connect, formal


class Converter:
    def __init__(self, space):
        self.space = space

    def serve(self):
        while True:
            m = self.space.in_any(("convert", formal("id", str), formal("celsius", float)), ("stop",))
            if m[0] == "stop":
                break
            self.space.out("converted", m.id, m.celsius * 1.8 + 32)

    def call(self, celsius: float):
        key = uuid.uuid4().hex
        self.space.out("convert", key, celsius)
        return self.space.in_("converted", key, formal("fahrenheit", float)).fahrenheit


with connect() as client:
    converter = Converter(client.space("rpc"))
    thread = threading.Thread(target=converter.serve)
    thread.start()
    assert converter.call(100.0) == 212.0
    converter.space.out("stop")
    thread.join()
