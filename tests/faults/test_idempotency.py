"""`Idempotency-Key` gives plain HTTP the safe retries that the clients have."""

import pytest

from tests.rig.http import Routes
from tests.rig.waiting import PATIENCE, background, until


def key(text):
    return {"Idempotency-Key": text}


@pytest.mark.parametrize("restart", [False, True], ids=["retry", "restart"])
def test_a_repeat_gets_the_first_answer_and_changes_nothing(serve, path, restart):
    server = serve(store=path)
    routes = Routes(server, "jobs")
    routes.out("job", 1)
    routes.out("job", 2)

    def answers():
        return [
            routes.post("out", key("a"), tuple=["job", 3], once="three").body,
            routes.post("in", key("b"), template='("job", ?n)').body,
            routes.post("eval", key("c"), tuple=["sum", {"expr": "1 + 1"}]).body,
        ]

    first = answers()
    assert first[:2] == [{"added": True}, {"tuple": ["job", 1], "bindings": {"n": 1}}]
    if restart:
        server.kill()
        server.start()
    assert answers() == first
    assert (routes.count('("job", ?)'), routes.count('("sum", 2)')) == (2, 1)
    assert routes.post("out", key("a"), tuple=["job", 4]).problem == (400, "invalid_request")


def test_a_take_whose_answer_was_lost_is_had_by_asking_again(server, proxy_to, routes, name):
    proxy = proxy_to(server)
    lost = background(Routes(proxy, name).post, "in", key(name), template='("job", ?n)')
    until(lambda: proxy.connections)
    proxy.drop_replies()
    routes.out("job", 1)
    until(lambda: proxy.swallowed)
    proxy.cut()
    assert isinstance(lost.exception(PATIENCE), OSError)
    assert routes.count() == 0
    assert routes.post("in", key(name), template='("job", ?n)', timeout=0).body["tuple"] == ["job", 1]


def test_a_retry_takes_over_from_a_request_that_still_waits(server, connect, routes, name):
    ts = connect(server.url).space(name)
    first = background(routes.post, "in", key(name), template='("job", ?n)')
    until(lambda: ts.stats()["waiters"])
    second = background(routes.post, "in", key(name), template='("job", ?n)')
    assert first.result(PATIENCE).problem == (503, "unavailable")
    ts.out_many([("job", 1), ("job", 2)])
    assert second.result(PATIENCE).body["tuple"] == ["job", 1]
    assert ts.rd_many(...) == [("job", 2)]


def test_keys_do_not_count_as_clients(serve):
    routes = Routes(serve("--max-clients", 2), "jobs")
    assert [routes.post("out", key(str(n % 10)), tuple=["job"]).status for n in range(20)] == [200] * 20
    assert routes.count() == 10
    assert [routes.post("out", key(str(n)), tuple=["job"]).status for n in (*range(10, 21), 0)] == [200] * 10 + [
        413,
        200,
    ]
    assert routes.count() == 20
