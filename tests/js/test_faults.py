"""The JavaScript client through cuts and restarts."""

import pytest

from linda_client import ANY, connect
from tests.rig.proxy import Proxy
from tests.rig.waiting import until


@pytest.mark.parametrize(
    ("call", "left"),
    [
        ("same(await space.out(['n', 3]), true)", [1, 2, 3]),
        ("same((await space.in(['n', ANY])).fields, ['n', 1])", [2]),
        ("await held.commit()", [1, 2, 9]),
    ],
    ids=["out", "in", "commit"],
)
def test_a_call_whose_reply_is_dropped_happens_once(javascript, server, name, call, left):
    source = f"""
        const client = await connect(undefined, {{ grace: 20 }});
        const [space, held] = [client.space("{name}"), client.begin()];
        await held.space("{name}").out(["n", 9]);
        console.log("ready");
        await told();
        {call};
        await client.close();
    """
    with connect(server.url) as client, Proxy(server) as proxy:
        space = client.space(name)
        space.out_many([("n", 1), ("n", 2)])
        process = javascript(source, proxy.url)
        process.line()
        proxy.drop_replies()
        process.tell()
        until(lambda: space.count("n", ANY) == len(left))
        proxy.mend()
        proxy.cut()
        process.output()
        assert [n for _, n in space.rd_many("n", ANY)] == left


def test_a_take_that_is_aborted_during_a_cut_is_given_back(javascript, server, name):
    source = f"""
        const [client, controller] = [await connect(), new AbortController()];
        console.log("ready");
        await told();
        const taking = outcome(client.space("{name}").in(["n"], {{ signal: controller.signal }}));
        await told();
        controller.abort();
        console.log(await taking);
    """
    with connect(server.url) as client, Proxy(server) as proxy:
        space = client.space(name)
        process = javascript(source, proxy.url)
        space.out("n")
        process.line()
        proxy.drop_replies()
        process.tell()
        until(lambda: space.count("n") == 0)
        proxy.cut()
        process.tell()
        assert process.line() == "AbortError"
        proxy.mend()
        until(lambda: space.count("n") == 1)


def test_waits_and_subscriptions_go_on_through_a_restart(javascript, serve, path):
    server = serve(store=path)
    source = """
        const client = await connect();
        const space = client.space();
        const transient = await space.subscribe(["n", formal("n")], { where: "n > least", params: { least: 0 } });
        await transient.update({ least: 1 });
        const durable = await space.subscribe(["n", ANY], { durable: "d" });
        const waiting = space.in(["go"]);
        console.log(await space.count(["go"]));
        await waiting;
        await space.publishMany([["n", 1], ["n", 2]]);
        same([(await transient.next()).fields, (await durable.next()).fields], [["n", 2], ["n", 1]]);
        await client.close();
    """
    process = javascript(source, server.url)
    process.line()
    server.kill()
    server.start()
    with connect(server.url) as client:
        client.space().out("go")
    process.output()


def test_a_client_that_is_cut_off_tries_its_other_addresses(javascript, server, name):
    source = f"""
        const client = await connect();
        console.log("ready");
        await told();
        await client.space("{name}").out(["n"]);
        same(await client.space("{name}").count(["n"]), 1);
        await client.close();
    """
    with Proxy(server) as proxy:
        process = javascript(source, f"{proxy.url},{server.url}")
        process.line()
    process.tell()
    process.output()


def test_a_server_that_has_lost_its_data_is_reported_and_subscribed_to_again(javascript, serve):
    server = serve()
    source = """
        const client = await connect();
        const space = client.space();
        const events = await space.subscribe(["n", formal("n")], { where: "n > least", params: { least: 0 } });
        await events.update({ least: 1 });
        const waiting = outcome(space.in(["go"]));
        console.log(await space.count(["go"]));
        same([await waiting, await space.outMany([["n", 1], ["n", 2]])], ["unavailable", 2]);
        same([await outcome(events.next()), (await events.next()).fields], ["overflow", ["n", 2]]);
        await client.close();
    """
    process = javascript(source, server.url)
    process.line()
    server.kill()
    server.start()
    process.output()


def test_errors_say_whether_a_call_may_have_happened(javascript, server, name):
    source = f"""
        const client = await connect(undefined, {{ reconnect: 0.1 }});
        console.log("ready");
        await told();
        const out = () => outcome(client.space("{name}").out(["n"]));
        same([await out(), await out(), await outcome(connect())], ["outcome_unknown", "unavailable", "unavailable"]);
        await client.close();
    """
    with connect(server.url) as client, Proxy(server) as proxy:
        process = javascript(source, proxy.url)
        process.line()
        proxy.drop_replies()
        process.tell()
        client.space(name).rd("n", timeout=20)
        proxy.cut()
        process.output()


def test_a_durable_subscriber_that_was_ousted_while_it_was_gone_is_told(javascript, server, name):
    source = f"""
        const client = await connect(undefined, {{ grace: 0.1 }});
        const space = client.space("{name}");
        const audit = await space.subscribe(["trade", ANY], {{ durable: "audit" }});
        await space.out(["here"], {{ ephemeral: true }});
        console.log("ready");
        console.log(await audit.next().catch((error) => error.code));
        await client.close();
    """
    with connect(server.url) as client, Proxy(server) as proxy:
        space, process = client.space(name), javascript(source, proxy.url)
        process.line()
        proxy.drop_replies()
        proxy.cut()
        until(lambda: not space.count("here"))
        space.unsubscribe("audit")
        proxy.mend()
        assert process.output() == ["unavailable"]
        assert space.subscriptions() == []
