"""Equal subscriptions to a pattern share a search, and each still gets what it would get alone."""

import random

import pytest

from linda.events.twins import Families
from linda.wire import protocol
from tests.engine.bench import SPACE, Bench
from tests.engine.listening import publish

PAIR = "a[2](?x), b(?y)"


def subscribe(caller, id, least=0, text=PAIR, **terms):
    caller.ask("subscribe", space=SPACE, id=id, pattern=[text, {"least": least}, "b.y >= least"], **terms)


def told(caller):
    heard = {}
    for _, rows, receivers in (entry for entry in caller.entries if entry[0] == protocol.EVENT):
        for id, _ in receivers:
            heard.setdefault(id, []).append([row[1] for row in rows])
    return heard


def play(seed):
    chance, bench = random.Random(seed), Bench()
    listener, writer, alive, waits = bench.caller(), bench.caller(), [], []
    for step in range(1, 150):
        deed, event = chance.random(), [chance.choice("aab"), chance.randrange(3), step][: 2 + (seed % 2)]
        if deed < 0.15 or step < 6:
            subscribe(listener, step, chance.choice([0, 0, 1]), "a[2](?x, ...), b(?y, ...)", names=[f"n{step % 3}"])
            alive.append(step)
        elif deed < 0.2 and alive:
            listener.ask("update", id=chance.choice(alive), params={"least": chance.randrange(3)})
        elif deed < 0.25 and alive:
            listener.ask("unsubscribe", id=alive.pop(chance.randrange(len(alive))))
        elif deed < 0.3:
            writer.ask("publish", space=SPACE, tuples=[event], to=[f"n{chance.randrange(3)}"])
        elif deed < 0.45:
            writer.ask("publish", space=SPACE, tuples=[event], reply=str(step))
            waits.append((str(step), writer.send("answer", space=SPACE, to=str(step))))
        elif deed < 0.6 and waits:
            writer.ask("cancel", call=chance.choice(waits[-2:])[1])
        elif deed < 0.7 and waits:
            writer.send("answer", space=SPACE, to=chance.choice(waits[-2:])[0])
        else:
            publish(writer, tuple(event))
    for id in alive:
        listener.ask("unsubscribe", id=id)
    families = bench.engine.state.router._families
    assert not (families.of or families._open)
    return told(listener)


@pytest.mark.parametrize("seed", range(20))
def test_twins_get_what_each_would_get_alone(seed, monkeypatch):
    together = play(seed)
    monkeypatch.setattr(Families, "add", lambda *_: None)
    assert together and together == play(seed)


def test_twins_remember_an_event_once():
    caller = (bench := Bench(max_memory=10**8)).caller()
    for id in range(1, 51):
        subscribe(caller, id)
    before = bench.engine.state.memory.used
    publish(caller, ("a", "x" * 10_000))
    assert 10_000 < bench.engine.state.memory.used - before < 30_000


def test_a_match_crosses_a_connection_once(bench, caller):
    for id in range(1, 7):
        subscribe(caller, id, -id, PAIR if id % 2 else "a(?x), b(?y)")
    publish(caller, ("a", 1), ("a", 2), ("b", 3))
    events = [entry for entry in caller.entries if entry[0] == protocol.EVENT]
    assert [(len(rows), [id for id, _ in to]) for _, rows, to in events] == [(3, [1, 3, 5]), (2, [2, 4, 6])]
