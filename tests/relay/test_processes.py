"""`linda relay` as a process: kills, tokens, and upstreams that it refuses."""

from contextlib import ExitStack, suppress
from itertools import count

import pytest
import trustme

from linda.cli.main import relay as relay_command
from linda_client import Overflow, Timeout, Unauthorized, connect, formal, pattern
from tests.rig.events import opened
from tests.rig.http import request
from tests.rig.postgres import Cluster
from tests.rig.programs import Process, require
from tests.rig.proxy import Proxy
from tests.rig.servers import Relay
from tests.rig.waiting import PATIENCE, background, until
from tests.rig.ways import WAYS


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack.enter_context


def refusal(upstream, *options):
    with Process(require("linda"), "relay", "--upstream", upstream, *options) as relay:
        assert relay.wait() == 2
        return relay.stderr


@pytest.mark.parametrize("victim", ["root", "middle", "last"])
def test_a_kill_above_is_an_overflow_and_then_events_go_on(serve, stack, victim):
    root = serve()
    middle = stack(Relay(root.url))
    last = stack(Relay(middle.url))
    ts = stack(connect(last.url)).space()
    subs = [ts.subscribe("n", formal("n"), where=f"n < {limit}") for limit in (10, 5)]
    subs.append(ts.subscribe(pattern("n(?n)")))
    waiting = [background(sub.next) for sub in subs]
    killed = {"root": root, "middle": middle, "last": last}[victim]
    killed.kill()
    killed.start()
    for each in waiting:
        assert isinstance(each.exception(PATIENCE), Overflow)
    publisher = stack(connect(root.url)).space()
    until(lambda: len(publisher.subscriptions()) == 2)

    def hears(sub):
        publisher.publish("n", 1)
        with suppress(Overflow, Timeout):  # a slow restart is told twice: at the cut, and at its end
            return ("n", 1) in (event := sub.next(0.2), *event)

    for sub in subs:
        until(lambda sub=sub: hears(sub))
    assert "Traceback" not in middle.stderr + last.stderr


def test_an_upstream_that_stays_away_is_an_overflow_and_calls_keep_their_timeouts(serve, stack):
    root = serve()
    sub = stack(connect(stack(Relay(root.url)).url)).space().subscribe("n", int)
    root.kill()
    with pytest.raises(Timeout):
        sub.next(0)
    with pytest.raises(Overflow):
        sub.next(PATIENCE)


def test_a_relay_that_is_its_own_upstream_is_refused(serve, stack):
    upper = stack(Relay(serve().url))
    lower = stack(Relay(upper.url))
    upper.kill()
    for upstream in upper.url, lower.url:
        assert "cannot be its own upstream" in refusal(upstream, "--port", upper.port)


def test_an_upstream_that_cannot_be_used_is_named(serve):
    root = serve("--token", "secret")
    assert "--upstream-token" in refusal(root.url, "--port", 0, "--token", "secret")
    assert "others can reach" in refusal(root.url, "--port", 0, "--upstream-token", "secret", "--host", "0.0.0.0")
    root.kill()
    assert f"cannot reach its upstream: no Linda server answers at {root.url}" in refusal(root.url, "--port", 0)


def test_subscribers_need_its_token_and_can_read_no_more_than_its_upstream_token(serve, stack, path):
    with Process(require("linda"), "token", "create", "relay", "--read", "open", "--store", path) as made:
        token = made.line()
    relay = stack(Relay(serve(store=path).url, "--token", "own", env={"LINDA_UPSTREAM_TOKEN": token}))
    with pytest.raises(Unauthorized):
        connect(relay.url)
    client = stack(connect(relay.url, token="own"))
    client.space("open").subscribe("n", int)
    with pytest.raises(Unauthorized, match="no read right on 'closed'"):
        client.space("closed").subscribe("n", int)
    with pytest.raises(Unauthorized, match="no read right on 'closed'"):
        client.space("open").subscribe(pattern('a(?n), b(?n) @ "closed"'))


def test_a_revoked_upstream_token_is_an_overflow_and_is_named_to_newcomers_and_in_the_log(serve, stack, path):
    with Process(require("linda"), "token", "create", "relay", "--read", "*", "--store", path) as made:
        token = made.line()
    relay = stack(Relay(serve("--token", "admin", store=path).url, "--upstream-token", token))
    ts = stack(connect(relay.url)).space()
    sub = ts.subscribe("n", formal("n"))
    with Process(require("linda"), "token", "revoke", "relay", "--store", path) as revoking:
        assert revoking.wait() == 0
    with pytest.raises(Overflow):
        sub.next(PATIENCE)
    until(lambda: "--upstream-token" in relay.stderr)
    for label in "n", "other":
        with pytest.raises(Unauthorized, match="--upstream-token"):
            ts.subscribe(label, formal("n"), where="n < 1")
    assert relay.stop() == 0


def test_a_cut_from_one_node_of_a_cluster_is_an_overflow_in_its_spaces_alone(postgres, stack):
    cluster = stack(Cluster(postgres))
    near, proxy = cluster.add(), stack(Proxy(None))
    proxy.lead_to(cluster.add("--advertise", proxy.url))
    client, homes, names = stack(connect(near.url)), {}, count()

    def has_a_space_on_each():
        client.space(f"s{next(names)}").configure(capacity=None)
        nodes = request(near, "GET", "/v1/cluster").body["nodes"]
        homes.update({node["url"]: node["groups"][0][0] for node in nodes if node["groups"]})
        return len(homes) == 2

    until(has_a_space_on_each)
    below = stack(connect(stack(Relay(near.url)).url))
    kept, cut = (below.space(homes[url]).subscribe("n", int) for url in (near.url, proxy.url))
    proxy.drop_replies()
    proxy.cut()
    with pytest.raises(Overflow):
        cut.next(PATIENCE)
    client.space(homes[near.url]).publish("n", 1)
    assert kept.next(PATIENCE) == ("n", 1)


def test_each_client_subscribes_through_tls(serve, stack, tmp_path, monkeypatch):
    authority, root = trustme.CA(), serve()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "relay.pem")
    relay = stack(Relay(root.url, "--tls-cert", pem, "--tls-key", pem))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    subs = [opened(stack(way.connect(f"https://127.0.0.1:{relay.port}")).space().subscribe("n", int)) for way in WAYS]
    stack(connect(root.url)).space().publish("n", 1)
    assert [sub.next(PATIENCE) for sub in subs] == [("n", 1)] * len(WAYS)


def test_only_an_allowed_origin_is_answered(serve, stack):
    relay = stack(Relay(serve().url, "--allow-origin", "http://localhost:5173"))
    asked = [{"Origin": f"http://localhost:{port}"} for port in (5173, 5174)]
    assert [request(relay, "OPTIONS", "/v1/spaces/s/events", None, each).status for each in asked] == [204, 403]


def test_its_port_is_7412_by_default():
    (port,) = (option for option in relay_command.params if option.name == "port")
    assert port.default == 7412
