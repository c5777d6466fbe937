"""What today's clients can ask that the released worker and server know nothing of."""

import json
from pathlib import Path

import pytest

from linda_client import EvalError, InvalidRequest, aio, call, connect, expr, formal, pattern, result_of
from tests.released.conftest import ALONE
from tests.rig.programs import ROOT, Process, missing, require
from tests.rig.waiting import PATIENCE

ROOT_OF_4 = call("math:sqrt", 4)
KEYED = "job", formal("key")
NEW = {
    "submit": lambda ts, handle: ts.submit(ROOT_OF_4),
    "an option": lambda ts, handle: ts.eval("x", ROOT_OF_4, priority=1),
    "result_of": lambda ts, handle: ts.eval("x", call("builtins:len", result_of(handle))),
    "a claim by key": lambda ts, handle: ts.claim(*KEYED, by="key", timeout=0),
    "a stop": lambda ts, handle: handle.cancel(stop=True),
    "retry": lambda ts, handle: handle.retry(),
    "evals": lambda ts, handle: ts.evals(),
    "schedule": lambda ts, handle: ts.schedule("tick", "x", every=60),
}


def test_the_released_worker_gets_a_call_with_a_path_only_as_a_pickle(release, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = serve()
    terms = "--url", server.url, "--allow", "builtins", "--allow-pickle", "--processes", 1
    with connect(server.url) as client, Process(*release.worker, *terms, env=ALONE):
        named = client.space().submit(call("builtins:repr", Path("a")))
        assert client.space().submit(call(repr, Path("a"))).result(PATIENCE) == repr(Path("a"))
        assert named.state == "pending"


def test_the_released_server_gets_a_call_with_a_path_as_a_pickle(serve_released):
    with connect(serve_released().url) as client, client.space().evaluators(1):
        assert client.space().eval("x", call(repr, Path("a"))).result(PATIENCE)[1] == repr(Path("a"))
        with pytest.raises(InvalidRequest, match="too old for the arguments"):
            client.space().eval("x", call("builtins:repr", Path("a")))


def test_the_released_worker_runs_the_jobs_that_it_can_and_gets_no_others(release, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from today's code, which its processes would import
    server = serve()
    terms = "--url", server.url, "--allow", "math", "--processes", 1
    with connect(server.url) as client:
        ts = client.space()
        first = ts.submit(call("math:sqrt", 16), priority=9)
        beyond = [
            ts.submit(ROOT_OF_4, priority=5, time_limit=PATIENCE),
            ts.submit(ROOT_OF_4, priority=5, attempts=2, retry_on=OSError),
            ts.submit(call("math:sqrt", result_of(first)), priority=5),
        ]
        failing = ts.submit(call("math:sqrt", -1), attempts=2, backoff=0.01)
        within = [ts.submit(ROOT_OF_4, limit_key="one", delay=0.01, once=n, keep_for=600) for n in range(3)]
        with Process(*release.worker, *terms, env=ALONE):
            assert [handle.result(PATIENCE) for handle in (first, *within)] == [4, 2, 2, 2]
            with pytest.raises(EvalError) as failure:
                failing.result(PATIENCE)
            assert failure.value.type.endswith("ValueError")
            assert [(each["state"], each["attempt"]) for each in ts.evals("pending")] == [("pending", 0)] * 3
            with Process(require("linda-worker"), *terms):
                assert [handle.result(PATIENCE) for handle in beyond] == [2, 2, 2]


@pytest.mark.parametrize("transport", ["websocket", "http"])
async def test_the_python_clients_say_to_upgrade_the_released_server(serve_released, transport):
    server = serve_released()
    with connect(server.url, transport=transport) as client:
        ts = client.space()
        handle = ts.eval("sum", expr("1 + 2"))
        for what, ask in NEW.items():
            with pytest.raises(InvalidRequest, match="upgrade"):
                ask(ts, handle)
                pytest.fail(f"{what} was not refused")
        assert (handle.result(PATIENCE), ts.rd_many(...)) == (("sum", 3), [("sum", 3)])
        with Process(require("linda-worker"), "--url", server.url, "--allow", "math", "--processes", 1):
            assert ts.eval("root", ROOT_OF_4, attempts=2).result(PATIENCE) == ("root", 2.0)
    async with aio.connect(server.url, transport=transport) as client:
        with pytest.raises(InvalidRequest, match="upgrade"):
            await client.space().submit(ROOT_OF_4)


def test_the_released_server_is_too_old_for_groups_aggregates_and_absences(serve_released):
    with connect(serve_released().url) as client:
        ts = client.space()
        durable = ts.subscribe(*KEYED, durable="d")
        ts.publish("job", 1)
        asks = {
            "group=": lambda: ts.subscribe(*KEYED, group="g", by="key"),
            "attempts=": lambda: ts.subscribe(*KEYED, durable="d", attempts=2),
            "backoff=": lambda: ts.subscribe(*KEYED, durable="d", backoff=1),
            "aggregate=": lambda: ts.subscribe(*KEYED, within=1, aggregate={"jobs": "count()"}),
            "`not`": lambda: ts.subscribe(pattern("job(?key), not done(?key)"), within=1),
            "claims of events": lambda: next(durable.claims(timeout=0)),
        }
        for what, ask in asks.items():
            with pytest.raises(InvalidRequest, match=f"too old for .*{what}.*: upgrade it"):
                ask()
        assert [each["durable"] for each in ts.subscriptions()] == ["d"]
        assert durable.next(PATIENCE) == ("job", 1)


def test_the_javascript_client_says_so_too(serve_released):
    if not (ROOT / "clients/js/node_modules").exists():
        missing("clients/js/node_modules")
    source = f"""
        import {{ connect, formal }} from {json.dumps((ROOT / "clients/js/src/index.js").as_uri())};
        const client = await connect("{serve_released().url}");
        const space = client.space();
        await space.out(["job"]);
        const refusal = (error) => console.log(error.message);
        await space.submit("m:f").catch(refusal);
        await space.handle("x").status().catch(refusal);
        await space.claim([formal("k")], {{ by: "k" }}).catch(refusal);
        console.log((await space.claim([formal("k")])).match.bindings.k);
        await client.close();
    """
    with Process(require("node"), "--input-type=module", "--eval", source) as process:
        *refusals, claimed = process.output()
    assert ([refusal.endswith("upgrade the server") for refusal in refusals], claimed) == ([True] * 3, "job")
