"""JavaScript members of consumer groups: beside Python members, through kills, and against an older server."""

from linda_client import ANY, Timeout, connect, formal
from tests.released.conftest import release, serve_released  # noqa: F401
from tests.rig.waiting import PATIENCE, background, until

EVENT = ("e", formal("key"), formal("n"))
JOIN = """
    const client = await connect(undefined, { grace: 20 });
    const space = client.space();
    const member = await space.subscribe(["e", formal("key"), formal("n")], { group: "g", by: "key", backoff: 0 });
"""


def test_members_in_both_languages_record_every_event_once_and_in_order(javascript, serve, path):
    server, total, keys = serve(store=path), 600, 10
    source = """
        console.log("ready");
        const record = async (claim) => {
          const { key, n } = claim.match.bindings;
          await claim.space().out(["done", key, n, "js"]);
          if (n % 5 === 0 && claim.attempt === 1) throw new Error("not now");
        };
        await member.claims(record, { onError() {} });
    """

    def work(member):
        for claim in member.claims(on_error="raise"):
            with claim:
                claim.space().out("done", claim.match.key, claim.match.n, "py")

    with connect(server.url, grace=20) as client:
        ts, process = client.space(), javascript(JOIN + source, server.url)
        process.line()
        member = ts.subscribe(*EVENT, group="g", by="key", backoff=0)
        working = background(work, member)
        ts.publish_many(("e", n % keys, n) for n in range(total))
        ts.rd("done", ANY, total // 4, ANY, timeout=PATIENCE)
        server.kill()
        server.start()
        until(lambda: ts.subscriptions()[0]["lag"] == 0)
        member.close()
        working.result(PATIENCE)
        done = ts.rd_many("done", ...)
    assert {each[3] for each in done} == {"js", "py"}
    for key in range(keys):
        assert [each[2] for each in done if each[1] == key] == list(range(key, total, keys))


def test_a_key_stays_with_its_member_through_a_restart_and_what_it_had_not_begun_returns(javascript, serve, path):
    server = serve(store=path)
    source = """
        await space.publishMany(Array.from({ length: 300 }, (_, n) => ["e", n, 0]));
        for (let n = 0; n < 100; n++) await member.next(); // by now it is sent some in advance
        await space.publish(["e", 99, 1]);
        console.log("at work on key 99");
        await told();
        const another = await member.next({ timeout: 0 }).catch(() => null);
        if (another) await member.redeliver("not mine");
        console.log("idle");
        await new Promise(() => {});
    """
    process = javascript(JOIN + source, server.url)
    process.line()
    server.kill()
    server.start()
    with connect(server.url) as client:
        other = client.space().subscribe(*EVENT, group="g", by="key", backoff=0)
        seen = set(_until_quiet(other))
        assert not [event for event in seen if event[0] == 99]
        process.tell()
        process.line()
        while not seen >= {(99, 1), *((n, 0) for n in range(100, 300))}:
            seen.add(tuple(other.next(PATIENCE))[1:])


def _until_quiet(member):
    try:
        while True:
            yield tuple(member.next(0.2))[1:]
    except Timeout:
        return


def test_a_waiting_member_asks_again_after_a_restart_and_its_event_outlives_it(javascript, serve, path):
    server = serve(store=path)
    source = """
        const waiting = member.next();
        console.log(await space.count(["e", REST]));
        console.log((await waiting).bindings.n);
    """
    process = javascript(JOIN.replace("grace: 20", "grace: 0.5") + source, server.url)
    process.line()
    server.kill()
    server.start()
    with connect(server.url) as client:
        client.space().publish_many([("e", "a", 1), ("e", "a", 2)])
        assert process.line() == "1"
        other = client.space().subscribe(*EVENT, group="g", by="key")
        process.kill()
        assert [other.next(PATIENCE).n for _ in range(2)] == [1, 2]


def test_an_older_server_is_said_to_be_too_old(javascript, serve_released):  # noqa: F811
    source = """
        const client = await connect();
        const [space, say] = [client.space(), (error) => console.log(error.code, error.message)];
        const newer = [{ group: "g" }, { durable: "d", attempts: 2 }, { within: 1, aggregate: { n: "count()" } }];
        for (const options of newer) await space.subscribe(["e"], options).catch(say);
        const durable = await space.subscribe(["e"], { durable: "d" });
        await durable.claims(() => {}).catch(say);
        await space.publishMany([["e"], ["e"]]);
        await durable.next();
        await durable.next();
        await durable.close();
        same(await outcome((await space.subscribe(["e"], { durable: "d" })).next({ timeout: 0.05 })), "timeout");
        await client.close();
    """
    lines = javascript(source, serve_released().url).output()
    assert [line.startswith("invalid_request this server is too old for groups") for line in lines] == [True] * 4
