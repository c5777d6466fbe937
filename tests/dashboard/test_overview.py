"""The answers about all spaces, and about the causes of many deaths."""

import asyncio
import random
from itertools import count
from types import SimpleNamespace

import pytest

import linda_client
from linda.engine.ops import inspect
from linda.server.context import GRANT
from linda.server.http.dashboard import asking
from linda_client import call
from tests.dashboard.scenes import EVERYTHING, ask, kill, two_causes
from tests.rig import jobs
from tests.rig.tokens import linda_token
from tests.rig.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


def worst(server, kind, token=None, **args):
    return ask(server, "attention", token, **args).body["findings"][kind]["worst"]


def test_pages_of_spaces_follow_each_other_as_a_plain_sort_would(serve):
    server, chance = serve(), random.Random(1)
    sizes = {f"s{chance.random()}": chance.randrange(1, 4) for _ in range(1100)}
    with linda_client.connect(server.url) as client:
        for space, size in sizes.items():
            client.space(space).out_many([("x",)] * size)
    for sort, rank in ("name", lambda space: 0), ("tuples", sizes.get):
        seen, start, found = [], {}, {"more": True}
        while found["more"]:
            found = ask(server, "spaces", sort=sort, **start).body
            seen += [each["name"] for each in found["spaces"]]
            start = {"after": seen[-1], "below": rank(seen[-1])}
            assert (found["totals"]["spaces"], found["totals"]["tuples"]) == (1100, sum(sizes.values()))
        assert seen == sorted(sizes, key=lambda space: (-rank(space), space))
    assert "sort is name or one of" in ask(server, "spaces", sort="size").body["detail"]


def test_dead_tuples_are_found_though_their_space_is_gone_or_is_dead_itself(server, client, ts, name):
    kill(client.space(f"{name}.dead"), 1)
    client.space(f"{name}.dead").out("x")
    listed = ask(server, "spaces", containing=name).body["spaces"]
    assert [(each["name"], each["dead"]) for each in listed] == [(name, 1), (f"{name}.dead", 1)]
    assert {each["space"] for each in worst(server, "dead", only=name)} == {name, f"{name}.dead"}


def test_findings_are_bounded_with_the_worst_first(serve):
    server = serve()
    with linda_client.connect(server.url) as client:
        for n in range(1, 61):
            client.space(f"s{n}.dead").out_many([("x",)] * n)
    dead = ask(server, "attention").body["findings"]["dead"]
    assert (dead["total"], [each["count"] for each in dead["worst"]]) == (60, [*range(60, 10, -1)])


def test_only_the_jobs_that_no_worker_allows_are_stranded(server, ts):
    with jobs.worker(server, ts.name):
        for _ in range(2):
            ts.submit(jobs.halfway, limit_key="one at a time")
        ts.eval("root", call("math:sqrt", 4))
        until(lambda: ts.stats()["evals"]["running"])
        (stranded,) = until(lambda: worst(server, "unserved", only=ts.name))
    assert (stranded["module"], stranded["count"]) == ("math", 1)
    ts.drop()


def test_a_token_learns_nothing_of_other_spaces(serve, path):
    token = linda_token(path, "create", "viewer", "--read", "open")
    server = serve("--token", "root", store=path)
    with linda_client.connect(server.url, token="root") as client:
        kill(client.space("secret"), 1)
        client.space("open").subscribe(linda_client.pattern('a(), b() @ "secret"'), group="secret-audit").close()
        client.space("open").publish("a")
        client.space("secret").publish("b")
    assert [each["name"] for each in worst(server, "lag", "root")] == ["secret-audit"]
    for question, args in ("attention", {}), ("attention", {"only": "secret"}), ("spaces", {"containing": "e"}):
        assert b"secret" not in ask(server, question, token, **args).data
    found = ask(server, "spaces", token).body
    assert (found["totals"]["spaces"], found["totals"]["lag"], found["joined"]) == (1, 0, 0)
    assert not ask(server, "spaces", token, containing="secret").body["exact"]


def test_causes_are_estimated_among_very_many_and_a_rare_one_is_paged_to(server, client, ts, name):
    client.space(f"{name}.dead").out_many([("old", n) for n in range(inspect._MOST_SIFTED + 10)])
    kill(ts, 3, two_causes)
    found = ask(server, "causes", space=name, query=EVERYTHING).body
    assert not found["exact"] and found["causes"][0]["tuples"] == pytest.approx(10_010, rel=0.01)
    args = {"space": f"{name}.dead", "query": EVERYTHING, "cause": "KeyError: …"}
    first = ask(server, "browse", **args).body
    second = ask(server, "browse", **args, after=first["after"]).body
    assert (first["rows"], first["more"]) == ([], True)
    assert ([each["tuple"] for each in second["rows"]], second["more"]) == (['("job", 0)'], False)


def test_a_costly_answer_is_shared_by_one_tokens_pages_until_it_is_old_or_something_is_changed(monkeypatch):
    clock, numbers = SimpleNamespace(now=0.0), count()

    async def answer(op, args):
        await asyncio.sleep(0)
        clock.now += args["cost"]
        return next(numbers)

    monkeypatch.setattr(asking, "LocalSession", lambda request: SimpleNamespace(ask=answer))
    for name in ("thread_time", "monotonic"):
        monkeypatch.setattr(asking, name, lambda: clock.now)

    async def scene():
        answers = asking.Answers()

        def look(token="ours", cost=0.1):
            return answers.look({GRANT: token}, "overview", {"cost": cost})

        assert await asyncio.gather(look(), look(), look()) == [0, 0, 0]
        assert [await look("theirs"), await look(cost=0), await look(cost=0), await look()] == [1, 2, 3, 0]
        clock.now += 3
        assert await look() == 4
        await answers.change({}, "retry", {"cost": 0})
        assert await look() == 6

    asyncio.run(scene())
