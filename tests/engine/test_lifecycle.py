"""Clients that come and go."""

from tests.engine.bench import SPACE, query


def test_a_client_with_nothing_open_is_still_known_after_a_newer_connection_replaces_its_own(caller):
    caller.connect()
    caller.out(("a",))
    caller.disconnect()
    assert caller.connect()["outcomes"], "without the outcome, a retry would write the tuple twice"


def test_tuples_that_expired_while_held_do_not_prolong_the_grace_of_a_dead_client(bench, caller):
    dead = bench.caller()
    caller.out(("job",))
    dead.take(query("('job',)"), tx=dead.begin())
    caller.out(*[("brief",)] * 5, ttl=1)
    holders = [caller.begin() for _ in range(5)]
    for tx in holders:
        caller.take(query("('brief',)"), tx=tx)
    bench.sleep(10)
    dead.disconnect()
    for tx in holders:
        caller.ask("abort", tx=tx)
        bench.sleep(1)
    assert caller.contents() == [("job",)]


def test_ephemeral_tuples_written_together_come_back_together(bench, caller):
    caller.out(("port", 1), ("port", 2), ephemeral=True, replace=query("('port', ?)"))
    caller.disconnect()
    bench.sleep(5)
    assert bench.caller().contents() == []
    caller.connect()
    assert caller.contents() == [("port", 1), ("port", 2)]


def test_a_collected_ephemeral_tuple_comes_back_without_replacing_anything_in_its_new_space(bench, caller):
    ports, other = query("('port', ?)"), bench.caller()
    other.out(("port", 99))
    caller.ask("out", space="first", tuples=[("port", 1)], ephemeral=True, replace=ports)
    other.ask("collect", space="first", dest=SPACE, query=ports)
    caller.disconnect()
    bench.sleep(5)
    assert other.contents() == [("port", 99)]
    caller.connect()
    assert other.contents() == [("port", 99), ("port", 1)]
