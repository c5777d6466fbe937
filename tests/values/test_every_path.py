"""Any value comes back unchanged by every path, alone and in batches of each size that changes its encoding."""

import json
from contextlib import closing, redirect_stdout
from http.client import HTTPConnection
from io import StringIO
from itertools import count, islice

import pytest
from hypothesis import HealthCheck, given, settings

from linda.wire import cbor
from linda.wire import json as linda_json
from linda_client import call, expr, template
from linda_shell.output import JsonOutput, Output
from linda_shell.session import Session
from linda_shell.source import Passage
from tests.js.conftest import javascript, node  # noqa: F401
from tests.rig.http import CBOR, JSON, Routes
from tests.rig.programs import Process, require
from tests.rig.waiting import PATIENCE
from tests.rig.ways import Way
from tests.values.batches import EDGES, KNOWN, PAD, assert_same, batches, exact

pytestmark = pytest.mark.slow


def few(batch):
    """For a path that carries one tuple at a time: the distinct tuples, up to a number that holds all the edges."""
    return list({exact(fields): fields for fields in batch}.values())[: len(EDGES) if len(batch) < 100 else 1]


def through_reads_and_takes(ts, batch, client):
    ts.out_many(batch)
    assert_same(ts.rd_many(...), batch)
    assert_same(ts.in_many(...), batch)
    with client.transaction() as tx:
        tx.space(ts.name).out_many(batch)
        assert_same(tx.space(ts.name).rd_many(...), batch)
    assert_same(ts.in_many(...), batch)
    for fields in few(batch):
        ts.out(fields)
        assert_same([ts.rdp(fields), ts.rd(...)], [fields] * 2)
        with ts.claim(fields) as claim:
            assert_same([claim.match], [fields])


def through_guards_and_nested_templates(ts, batch):
    """Each looks inside a field that the server keeps encoded: for a read, for a subscriber, and for a take."""
    for fields in few(batch):
        boxed = ("boxed", {"pad": PAD, "fields": list(fields)}, [PAD, 7])
        nested = template("('boxed', {'pad': ?:str, 'fields': inner}, [?, ?n])", inner=list(fields))
        guarded = template("('boxed', ?box, ?pair)")
        where = f"len(box.fields) == {len(fields)} and pair[1] == 7"
        with ts.subscribe(nested) as by_template, ts.subscribe(guarded, where=where) as by_guard:
            ts.out(boxed)
            assert_same([by_template.next(PATIENCE), by_guard.next(PATIENCE)], [boxed] * 2)
        assert ts.rdp(guarded, where="pair[1] == 8") is None
        assert_same([ts.rdp(nested, order_by="n"), ts.inp(guarded, where=where)], [boxed] * 2)


def through_events(ts, batch):
    ts.out_many(batch)
    with ts.subscribe(..., existing=True, on=("out", "in")) as events, ts.subscribe(..., durable="d") as durable:
        ts.in_many(...)
        ts.publish_many(batch)
        assert_same([events.next(PATIENCE) for _ in batch * 3], batch * 3)
        assert_same([durable.next(PATIENCE) for _ in few(batch)], batch[: len(few(batch))])
    ts.unsubscribe("d")


def through_evals(ts, batch):
    for fields in few(batch):
        handle = ts.eval(*fields, expr("v", v=fields[-1]), call("copy:copy", fields[-1]))
        assert_same([handle.result(PATIENCE), ts.inp(...)], [(*fields, fields[-1], fields[-1])] * 2)


def through_plain_http(ts, batch, server):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as connection:
        connection.request("GET", f"/v1/spaces/{ts.name}/events?template=(...)")
        stream = connection.getresponse()
        for fields in few(batch):
            for codec, media in ((linda_json, JSON), (cbor, CBOR)):
                routes = Routes(server, ts.name, media)
                routes.out(*map(codec.pack, fields))
                answer = codec.loads(routes.post("rdp", template="(...)").data)
                assert_same([map(codec.unpack, answer["tuple"]), ts.inp(...)], [fields] * 2)
            lines = (line.removeprefix(b"data: ") for line in stream if line.startswith(b"data: ") and b"tuple" in line)
            assert_same([map(linda_json.unpack, json.loads(line)["tuple"]) for line in islice(lines, 2)], [fields] * 2)


def through_the_shell(ts, batch, server, folder):
    def run(text, output):
        with closing(Session(server.url, ts.name, output)) as shell, redirect_stdout(StringIO()) as printed:
            shell.execute(Passage(text))
        return printed.getvalue().splitlines()

    ts.out_many(batch)
    assert_same([map(linda_json.unpack, json.loads(line)) for line in run("ls", JsonOutput())], batch)
    file = json.dumps(str(folder / "tuples.jsonl"))
    listed = run(f"export {file}; ls", Output())
    ts.drop()
    run("\n".join([f"import {file}", *(f"out {line}" for line in listed[:30])]), Output())
    assert_same(ts.in_many(...), batch + batch[:30])


def for_many_batches(check):
    for batch in KNOWN:
        check(batch)
    quick = settings(derandomize=True, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck))
    quick(given(batches())(check))()


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("way", "store"), [(Way("sync", "websocket"), "sqlite"), (Way("asyncio", "http"), "postgres")], ids=str
)
def test_any_value_comes_back_by_every_path(way, store, request, serve, tmp_path):
    place = tmp_path / "linda.db" if store == "sqlite" else request.getfixturevalue("postgres").new_database()
    server, numbers, stored = serve(store=place), count(), {}

    def check(batch):
        ts = client.space(f"s{next(numbers)}")
        through_reads_and_takes(ts, batch, client)
        through_guards_and_nested_templates(ts, batch)
        through_events(ts, batch)
        if store == "sqlite":  # these paths are the same for every client and store
            through_plain_http(ts, batch, server)
            through_the_shell(ts, batch, server, tmp_path)
        through_evals(client.space("default"), batch)
        ts.out_many(batch)
        stored[ts.name] = batch

    worker = Process(require("linda-worker"), "--url", server.url, "--processes", 1, "--allow", "copy")
    with way.connect(server.url) as client, worker:
        for_many_batches(check)
    for end in (
        server.kill,
        server.stop,
    ):  # a kill leaves commits in the store's log; a stop does not
        end()
        server.start()
        with way.connect(server.url) as client:
            for name, batch in stored.items():
                assert_same(client.space(name).rd_many(...), batch)


def test_any_value_comes_back_from_javascript(javascript, serve):  # noqa: F811
    server = serve()
    copier = """
        const client = await connect(process.env.LINDA_URL);
        const [orders, space] = [client.space("orders"), client.space("values")];
        for (;;) {
            await orders.in(["copy"]);
            const tuples = (await space.rdMany([REST])).map((match) => match.fields);
            await space.drop();
            await space.outMany(tuples);
            await orders.out(["copied"]);
        }
    """

    def check(batch):
        client.space("values").out_many(batch)
        client.space("orders").out("copy")
        client.space("orders").in_("copied", timeout=PATIENCE)
        assert_same(client.space("values").in_many(...), batch)

    javascript(copier, server.url)
    with Way("sync", "websocket").connect(server.url) as client:
        for_many_batches(check)
