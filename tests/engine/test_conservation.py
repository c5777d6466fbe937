"""Whatever befalls the takers, each tuple ends up in exactly one place."""

from random import Random

import pytest

from linda.wire import protocol
from tests.engine.bench import SPACE, Bench, query, tuples_of

QUERIES = [query("('job', ?)"), query("('job', ?v)", "v % 3 == 0"), query("('job', ?v)", "v > 20")]


class Taker:
    """Asks for one thing at a time, and sends it again under its id when told to or after a cut."""

    def __init__(self, bench, random):
        self.caller, self.random = bench.caller(), random
        self.asking = None
        self.got = []

    def act(self):
        if self.asking is None:
            op, wanted = self.random.choice(["take", "claim"]), self.random.choice(QUERIES)
            args = {"space": SPACE, "queries": [wanted]} | ({"attempts": 0} if op == "claim" else {"limit": 2})
            self.asking = self.caller.send(op, **args), op, args
        elif (reply := self.caller.replies.get(self.asking[0])) and reply[0] == protocol.AGAIN:
            self.repeat()
        elif reply:
            self.use_reply()

    def use_reply(self):
        (id, op, _), self.asking = self.asking, None
        found = tuples_of(self.caller.result(id))
        if op == "claim" and self.random.random() < 0.5:
            self.caller.ask("abort", tx=id, error=self.random.choice([None, "failed"]), delay=self.random.random())
            return
        if op == "claim":
            self.caller.ask("commit", tx=id)
        self.got += found

    def repeat(self):
        if self.asking:
            id, op, args = self.asking
            self.caller.replies.pop(id, None)
            self.caller.repeat(id, op, args)

    def cancel(self):
        if self.asking:
            self.caller.ask("cancel", call=self.asking[0])
            self.asking = None

    def reconnect(self):
        if self.random.random() < 0.5:
            self.caller.disconnect()
        self.caller.connect()
        self.repeat()


@pytest.mark.parametrize("seed", range(20))
def test_no_tuple_is_lost_or_doubled(monkeypatch, seed):
    monkeypatch.setattr("linda.space.indexes.STEP", 3)
    monkeypatch.setattr("linda.space.search._GLANCE", 1)
    monkeypatch.setattr("linda.space.search._PATIENCE", 3)
    random, bench = Random(seed), Bench()
    writer, takers, written = bench.caller(), [Taker(bench, random) for _ in range(4)], []
    for _ in range(400):
        taker, roll = random.choice(takers), random.random()
        if roll < 0.15:
            written.append(("job", len(written)))
            writer.out(written[-1], delay=random.choice([None, None, 0.5]))
        elif roll < 0.3:
            bench.sleep(random.choice([0.01, 0.3, 1.1]))
        elif roll < 0.32:
            bench.restart()
            for each in takers:
                each.repeat()
        else:
            random.choice([taker.cancel, taker.reconnect, *[taker.act] * 6])()
    for taker in takers:
        taker.cancel()
    bench.sleep(5)
    got = [fields for taker in takers for fields in taker.got]
    assert got
    assert sorted(got + writer.contents()) == written
