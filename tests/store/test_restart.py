"""Everything durable comes through `kill -9`.

Each scene is a generator: it prepares a space, yields while the server is killed, and then checks it. They share
one server, which is killed twice: what the first restart finds in the log, the second finds among the records.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from linda_client import EvalError, SpaceFull, call, connect, expr
from tests.rig.servers import Server
from tests.rig.waiting import PATIENCE, blocked, until

SCENES = []


def scene(function):
    SCENES.append(function)
    return function


@dataclass
class Point:
    x: int
    y: tuple


@scene
def values_keep_their_types_and_match_only_themselves(client, ts):
    values = [(1, 2), [1, 2], {(1, 2): "a"}, {1, 2}, frozenset({1, 2}), 1, 1.0, True, 2**53 + 1, 10**40, None, "a"]
    values += [b"a", Decimal("1.10"), UUID(int=7), date(2000, 1, 1), timedelta(microseconds=1), float("nan")]
    values += [datetime(2000, 1, 1), datetime(2000, 1, 1, tzinfo=timezone(timedelta(hours=9))), Point(1, (2,))]
    ts.out_many(("v", value) for value in values)
    yield
    read = [match[1] for match in ts.rd_many("v", ...)[:-1]] + [ts.rdp("v", Point)[1]]
    assert repr(read) == repr(values)
    assert [ts.count("v", value) for value in read] == [1] * len(values)


@scene
def tuples_keep_their_order_and_meta_and_taken_ones_stay_away(client, ts):
    ts.out_many(("n", n) for n in range(50))
    ts.in_many("n", int, limit=10)
    ts.out("n", 50, replace=("n", 20))
    before = ts.rd_many(...)
    yield
    after = ts.rd_many(...)
    assert after == [("n", n) for n in range(10, 51) if n != 20]
    assert [match.meta for match in after] == [match.meta for match in before]
    ts.out("new")
    assert ts.rdp("new").meta.seq > before[-1].meta.seq


@scene
def deadlines_go_on_running(client, ts):
    ts.out("brief", ttl=0.3)
    ts.out("lasting", ttl=3600)
    ts.out("soon", delay=0.3)
    ts.out("later", delay=3600)
    yield
    ts.rd("soon", timeout=PATIENCE)
    assert ts.rd_many(...) == [("lasting",), ("soon",)]
    assert ts.rd_many(..., state="delayed") == [("later",)]


@scene
def attempts_backoff_and_dead_tuples_are_remembered(client, ts):
    ts.out_many([("again",), ("resting",), ("hopeless",)])
    for label, options in (("again", {}), ("resting", {"backoff": 3600}), ("hopeless", {"attempts": 1})):
        with pytest.raises(ZeroDivisionError), ts.claim(label, **options):
            raise ZeroDivisionError("no luck")
    yield
    with ts.claim("again", timeout=0) as claim:
        assert claim.attempt == 2
    assert ts.rd_many(..., state="delayed") == [("resting",)]
    assert "no luck" in client.space(f"{ts.name}.dead").rdp("hopeless").meta.error


@scene
def once_keys_stay_used_until_they_are_released(client, ts):
    for key in (1, (1, 2), "forgotten"):
        ts.out("job", once=key)
    ts.out("job", once="brief", once_for=0.1)
    ts.forget("forgotten")
    yield
    added = [ts.out("job", once=key) for key in (1, (1, 2), 1.0, [1, 2], "forgotten", "brief")]
    assert added == [False, False, True, True, True, True]


@scene
def a_capacity_holds(client, ts):
    ts.configure(capacity=1)
    ts.out("only")
    yield
    with pytest.raises(SpaceFull):
        ts.out("more", timeout=0)


@scene
def a_dropped_space_stays_dropped(client, ts):
    ts.configure(capacity=1)
    ts.out("old", once="key")
    ts.drop()
    yield
    assert ts.name not in client.spaces()
    assert ts.out("new", once="key") and ts.out("newer", timeout=0)
    assert ts.count(...) == 2


@scene
def evals_keep_their_results_and_their_turn(client, ts):
    done, cancelled = ts.eval("root", expr("sqrt(4)")), ts.eval("never", call("math:factorial", 3))
    pending = ts.eval("fact", call("math:factorial", 5))
    cancelled.cancel()
    yield
    assert ts.handle(done.id).result(0) == ("root", 2.0)
    with pytest.raises(EvalError, match="cancelled"):
        cancelled.result(0)
    assert pending.state == "pending"
    with ts.evaluators(1):
        assert pending.result(PATIENCE) == ("fact", 120)


@scene
def an_open_transaction_can_still_commit(client, ts):
    ts.out_many([("counter", 1), ("setting", "old")])
    tx = client.transaction()
    inside = tx.space(ts.name)
    inside.out("counter", inside.in_("counter", int)[1] + 1, once="step")
    inside.out("setting", "new", replace=("setting", str))
    inside.eval("sum", expr("1 + 1"))
    yield
    assert (ts.count(...), ts.count(..., state="held")) == (0, 2)
    assert not ts.out("other", once="step")
    tx.commit()
    assert ts.rd_many(..., state="any") == [("counter", 2), ("setting", "new"), ("sum", 2)]


@scene
def an_open_transaction_can_still_abort(client, ts):
    ts.out_many([("first",), ("second",)])
    tx = client.transaction()
    tx.space(ts.name).in_("first")
    tx.space(ts.name).out("draft", once="key")
    yield
    tx.abort()
    assert ts.rd_many(...) == [("first",), ("second",)]
    assert ts.out("draft", once="key")


@scene
def a_claim_keeps_its_terms(client, ts):
    ts.out("job")
    claim = ts.claim("job", attempts=1, lease=30)
    yield
    with pytest.raises(ZeroDivisionError), claim:
        raise ZeroDivisionError
    assert client.space(f"{ts.name}.dead").rd_many(...) == [("job",)]


@scene
def an_ephemeral_tuple_still_goes_with_its_client(client, ts):
    with connect(client.url) as owner:
        owner.space(ts.name).out("service", ephemeral=True)
        yield
        assert owner.space(ts.name).count("service") == 1
    assert ts.count("service") == 0


@scene
def a_wait_goes_on(client, ts):
    taker = blocked(ts, ts.in_, "job")
    yield
    ts.out("job")
    assert taker.result(PATIENCE) == ("job",)
    assert ts.count(..., state="any") == 0


def logged(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT count(*) FROM log").fetchone()[0]


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    path = tmp_path_factory.mktemp("restart") / "linda.db"
    with Server(store=path) as server, connect(server.url) as client:
        scenes = {scene: scene(client, client.space(scene.__name__)) for scene in SCENES}
        for steps in scenes.values():
            next(steps)
        server.kill()
        server.start()
        client.space().out("a write, after which the log is folded")
        until(lambda: not logged(path))
        server.kill()
        server.start()
        yield scenes
        for steps in scenes.values():
            steps.close()


@pytest.mark.filterwarnings("ignore:an eval in")
@pytest.mark.parametrize("scene", SCENES, ids=lambda scene: scene.__name__)
def test_after_a_kill(interrupted, scene):
    assert next(interrupted[scene], "ended") == "ended"


def test_what_a_client_held_returns_if_it_died_with_the_server(serve, script, path):
    source = """
        import sys
        from linda_client import connect

        ts = connect(sys.argv[1], grace=0.1).space()
        ts.out("job")
        ts.out("service", ephemeral=True)
        with ts.claim("job"):
            print("holding", flush=True)
            input()
    """
    server = serve(store=path)
    holder = script(source, server.url)
    holder.line()
    server.kill()
    holder.kill()
    server.start()
    with connect(server.url) as client, client.space().claim("job", timeout=PATIENCE) as claim:
        assert claim.attempt == 2
        assert client.space().count("service") == 0
