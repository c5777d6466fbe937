"""A subscription on the bench, whose subscriber handles all that it is told."""

from linda.wire import cbor, protocol
from linda.wire.rows import row_in
from tests.engine.bench import SPACE

KEEPING = [{}, {"durable": "d"}, {"group": "g"}]


class Listener:
    def __init__(self, bench, **terms):
        self.caller = bench.caller()
        self.caller.ask("subscribe", space=SPACE, id=1, **terms)

    def heard(self):
        """The notices since the last call, each as its tuples and its aggregates."""
        caller, notices = self.caller, []
        caller.bench.step()
        caller.bench.finish()
        while entries := [entry for entry in caller.entries if entry[0] == protocol.EVENT]:
            caller.entries, handled = [], []
            for _, rows, ((_, extra),) in entries:
                aggregates = {name: cbor.unpack(value) for name, value in extra.get("aggregates", {}).items()}
                notices.append(([row_in(row)[1] for row in rows], aggregates))
                handled += [[1, extra["token"]]] if "token" in extra else []
            stream = caller.bench.engine.state.subscribers.streams[caller.bench.engine.state.sessions[caller.name]]
            counts = [[1, stream.feeds[1].told]]
            caller.ask("consumed", epoch=stream.epoch, received=stream.last, counts=counts, handled=handled)
            caller.bench.finish()
        return notices

    def status(self):
        (status,) = self.caller.ask("subscriptions", space=SPACE)
        return status


def restart(bench):
    """The system's clock stays as it was set."""
    wall = bench.engine.state.clock.wall
    bench.restart()
    bench.engine.set_clock(bench.now, wall)


def publish(caller, *tuples, op="publish", space=SPACE):
    caller.ask(op, space=space, tuples=[cbor.pack_fields(each) for each in tuples])
