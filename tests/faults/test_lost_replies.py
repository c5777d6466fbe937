"""The server acts on a request, and its reply is lost. The retry gets that reply, and has no second effect."""

import pytest

from linda_client import expr
from tests.rig.waiting import PATIENCE, background, until
from tests.rig.ways import WAYS

# Each prepares a space, and gives the call, a check of its result, and what the space must then hold.


def out(client, ts):
    return lambda: ts.out("job", 1), lambda added: added is True, [("job", 1)]


def out_once(client, ts):
    return lambda: ts.out("job", 1, once="key"), lambda added: added is True, [("job", 1)]


def take(client, ts):
    ts.out_many([("job", 1), ("job", 2)])
    return lambda: ts.in_("job", int), lambda match: match == ("job", 1), [("job", 2)]


def evaluate(client, ts):
    return lambda: ts.eval("sum", expr("1 + 1")), lambda handle: handle.result(0) == ("sum", 2), [("sum", 2)]


def commit(client, ts):
    ts.out("counter", 1)
    tx = client.transaction()
    inside = tx.space(ts.name)
    inside.out("counter", inside.in_("counter", int)[1] + 1)
    return tx.commit, lambda result: result is None, [("counter", 2)]


@pytest.mark.parametrize("restart", [False, True], ids=["reconnect", "restart"])
def test_each_operation_happens_once_and_gives_its_original_reply(serve, path, proxy_to, connect, restart):
    server = serve(store=path)
    proxy, witness = proxy_to(server), connect(server.url)
    cases = {}
    for way in WAYS:
        for operation in (out, out_once, take, evaluate, commit):
            name = f"{way}-{operation.__name__}"
            client = connect(proxy.url, way, grace=PATIENCE)  # each its own: over HTTP a lost reply holds up the rest
            cases[name] = operation(client, client.space(name))
            client.spaces()  # carries its acknowledgements, so that no ping for them gets in first

    def all_have_happened_once():
        return all(witness.space(name).rd_many(..., state="any") == left for name, (*_, left) in cases.items())

    proxy.drop_replies()
    calls = {name: background(call) for name, (call, *_) in cases.items()}
    until(all_have_happened_once)
    assert proxy.swallowed and not any(call.done() for call in calls.values())
    if restart:
        server.kill()
        server.start()
    proxy.cut()
    proxy.mend()
    assert [name for name, (_, is_right, _) in cases.items() if not is_right(calls[name].result(PATIENCE))] == []
    assert all_have_happened_once()
