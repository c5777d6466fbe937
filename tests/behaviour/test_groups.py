"""Causal groups: what merges them, and how a client runs their callbacks."""

import json
import threading

import pytest

import linda_client
from linda_client import pattern
from tests.rig.events import opened
from tests.rig.http import request
from tests.rig.waiting import PATIENCE, background, until


def group_of(client, space):
    return next(group for group in client.groups() if space.name in group)


def merge(server, *spaces):
    body = json.dumps({"merge": [[space.name for space in spaces]]})
    assert request(server, "POST", "/v1/groups", body).status == 200


def by_transaction(client, ts, dest):
    with client.transaction() as tx:
        tx.space(ts.name).out("a")
        tx.space(dest.name).out("b")


def by_claim(client, ts, dest):
    with ts.claim("x") as claim:
        claim.space(dest.name).out("b")


def by_collect(client, ts, dest):
    ts.collect(dest, "x")


def by_pattern(client, ts, dest):
    ts.rdp(pattern(f'x(), y() @ "{dest.name}"'))


def by_subscription(client, ts, dest):
    opened(ts.subscribe(pattern(f'x(), y() @ "{dest.name}"')))


@pytest.mark.parametrize("span", [by_transaction, by_claim, by_collect, by_pattern, by_subscription])
def test_spaces_start_apart_and_merge_when_something_spans_them(client, ts, dest, span):
    ts.out("x")
    dest.out("y")
    assert (group_of(client, ts), group_of(client, dest)) == ([ts.name], [dest.name])
    span(client, ts, dest)
    assert group_of(client, ts) == [ts.name, dest.name]


def test_a_dead_space_goes_with_its_own_unlisted(client, ts):
    ts.out("x")
    with ts.claim("x") as claim:
        claim.fail("no")
    client.space(f"{ts.name}.dead").collect(ts, "x")
    assert [group for group in client.groups() if group[0].startswith(ts.name)] == [[ts.name]]


def test_groups_run_side_by_side(server, name):
    meeting, met = threading.Barrier(2), []
    with linda_client.connect(server.url) as client:
        for space in (client.space(name), client.space(f"{name}-other")):
            space.subscribe("meet", callback=lambda _: met.append(meeting.wait(PATIENCE)))
            space.publish("meet")
        until(lambda: sorted(met) == [0, 1])


def test_a_merge_under_traffic_loses_repeats_and_reorders_nothing(server, connect, ts, dest):
    heard, merged, last = [], threading.Event(), []
    for space in (ts, dest):
        opened(space.subscribe("n", int, callback=lambda m: heard.append(m[1])))
    publisher = connect()
    spaces = [publisher.space(ts.name), publisher.space(dest.name)]

    def publish():
        n = 0
        while not last or n < last[0] + 60:
            if merged.is_set() and not last:
                last.append(n)
            spaces[n % 2].publish("n", n)
            n += 1
        return n

    publishing = background(publish)
    until(lambda: len(heard) > 30)
    merge(server, ts, dest)
    merged.set()
    total = publishing.result(PATIENCE)
    until(lambda: len(heard) >= total)
    for parity in (0, 1):
        assert [n for n in heard if n % 2 == parity] == list(range(parity, total, 2))
    assert [n for n in heard if n >= last[0]] == list(range(last[0], total))
