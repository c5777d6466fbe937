"""The commands and plain HTTP, each aimed at a node that does not own the space."""

import json
import re
import signal
import socket
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import linda_client
from benchmarks.harness.processes import free_port
from linda_client import call
from tests.rig.http import Routes, request
from tests.rig.postgres import Cluster
from tests.rig.programs import Process, require, unix_only
from tests.rig.waiting import PATIENCE, until

TOKEN = "the-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def placed(pair, name):
    """The owner of the space `name`, and the other node."""
    with linda_client.connect(pair.nodes[0].url) as client:
        client.space(name).out("n", 1)
    owner = pair.owners(pair.nodes[0])[name]
    return owner, next(node for node in pair.nodes if node is not owner)


def run(program, *arguments, url, status=0):
    with Process(require(program), *arguments, env={"LINDA_URL": url}) as process:
        return process.output(status)


def test_the_table_shows_each_group_on_its_node_though_the_first_address_is_down(placed, name):
    owner, other = placed
    until(lambda: all(node["load"] for node in request(other, "GET", "/v1/cluster").body["nodes"]))
    heading, *lines = run("linda", "cluster", url=f"http://127.0.0.1:{free_port()}, {other.url}/")
    assert heading.split() == ["NODE", "STATE", "TUPLES", "WRITTEN", "WAITERS", "CLIENTS", "GROUPS"]
    assert {line.split()[0]: name in line for line in lines} == {owner.url: True, other.url: False}
    nodes = json.loads("".join(run("linda", "cluster", "--format", "json", url=other.url)))["nodes"]
    assert [node["url"] for node in nodes if [name] in node["groups"]] == [owner.url]


def test_a_single_server_says_that_it_is_no_cluster(server):
    assert "single server" in run("linda", "cluster", url=server.url)[0]


def test_groups_are_merged_and_split_through_any_node_with_a_token(postgres, tmp_path):
    script = tmp_path / "worker.py"
    script.write_text(
        "import linda_client\n"
        "client = linda_client.connect()\n"
        "client.space('jobs').out('job', 1)\n"
        "with client.space('jobs').claim('job', int) as claim:\n"
        "    claim.space('results').out('done', 1)\n"
        "client.space('results').in_('done', int)\n"
    )
    with Cluster(postgres) as cluster:
        urls = [cluster.add("--token", TOKEN).url for _ in range(2)]
        for first, second in (urls, urls[::-1]):
            run("linda", "analyze", script, "--apply", f"{first},{second}", "--token", TOKEN, url=first)
            nodes = request(cluster.nodes[0], "GET", "/v1/cluster", headers=BEARER).body["nodes"]
            (other,) = [node["url"] for node in nodes if ["jobs", "results"] not in node["groups"]]
            assert "jobs results" not in run("linda", "groups", "split", "results", "--token", TOKEN, url=other)


def test_the_shell(placed, name):
    statements = 'out("n", 2); in("n", ?n); in("n", ?n)'
    assert run("linda-shell", "--space", name, "-c", statements, url=placed[1].url) == ['("n", 1)', '("n", 2)']


def test_a_worker(placed, name):
    owner, other = placed
    command = require("linda-worker"), "--allow", "statistics", "--space", name, "--processes", 1
    with Process(*command, env={"LINDA_URL": other.url}), linda_client.connect(owner.url) as client:
        handle = client.space(name).eval("median", call("statistics:median", [3, 1, 2]))
        assert handle.result(timeout=PATIENCE) == ("median", 2)


def test_server_sent_events(placed, name):
    owner, other = placed
    route = f"/v1/spaces/{name}/events?existing=true"
    with build_opener(ProxyHandler({})).open(other.url + route, timeout=PATIENCE) as stream:
        assert stream.url == owner.url + route
        Routes(owner, name).out("n", 2)
        tuples = (json.loads(line[5:])["tuple"] for line in stream if line.startswith(b"data:"))
        assert [next(tuples), next(tuples)] == [["n", 1], ["n", 2]]


def test_openapi_declares_the_redirect(placed, name):
    paths = request(placed[1], "GET", "/v1/openapi.json").body["paths"]
    assert str(Routes(placed[1], name).post("count", template="(...)").status) == "307"
    assert "307" in paths["/v1/spaces/{space}/count"]["post"]["responses"]
    assert "307" not in paths["/v1/cluster"]["get"]["responses"]


@unix_only
def test_a_local_cluster_serves_and_leaves_nothing_behind(postgres):
    with Process(sys.executable, "-m", "benchmarks.local_cluster", "--port", 0, "--nodes", 2) as local:
        try:
            store, *_, export, _ = [local.line() for _ in range(5)]
            folder = Path(postgres.sql(store.split()[1], "SHOW data_directory"))
            url = export.removeprefix("export LINDA_URL=")
            with linda_client.connect(url) as client:
                client.space().out("n", 1)
        finally:
            local.signal(signal.SIGINT)
            assert local.wait() == 0
        assert not re.search("Traceback|ERROR", local.stderr)
    assert not folder.exists()
    with pytest.raises(linda_client.Unavailable):
        linda_client.connect(url, reconnect=0)


def test_a_node_is_known_by_the_address_that_it_advertises(postgres):
    with Cluster(postgres) as cluster, socket.create_server(("127.0.0.1", 0)) as front:
        address = f"http://127.0.0.1:{front.getsockname()[1]}"
        node = cluster.add("--advertise", address + "/")
        assert [each["url"] for each in request(node, "GET", "/v1/cluster").body["nodes"]] == [address]


def test_a_redirect_leads_to_the_address_that_the_owner_advertises(postgres):
    with Cluster(postgres) as cluster, socket.create_server(("127.0.0.1", 0)) as front:
        address = f"http://127.0.0.1:{front.getsockname()[1]}"
        Routes(cluster.add("--advertise", address), "s").out("x")
        response = Routes(cluster.add(), "s").post("count", template="(...)")
        assert (response.status, response.headers["Location"]) == (307, f"{address}/v1/spaces/s/count")
