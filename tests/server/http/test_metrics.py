"""/metrics, read by Prometheus's own parser."""

import re

from prometheus_client.parser import text_string_to_metric_families

from linda.server.http.metrics import NAMED_BACKLOGS, NAMED_SPACES
from linda_client import connect, pattern
from tests.docs.pages import read, table
from tests.rig.http import Routes, request
from tests.rig.tokens import bearer, linda_token
from tests.rig.waiting import PATIENCE, background, until


def scrape(server, token=None):
    """Each sample's value, by its name and its labels' values."""
    response = request(server, "GET", "/metrics", None, bearer(token))
    assert (response.status, response.media) == (200, "text/plain")
    families = text_string_to_metric_families(response.data.decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_a_space_shows_its_tuples_waiters_and_traffic(serve):
    server = serve()
    with connect(server.url) as client, connect(server.url) as other:
        jobs = client.space("jobs")
        for n in range(9):
            jobs.out("job", n)
        for n in range(2):
            jobs.out("later", n, delay=3600)
        for n in range(3):
            jobs.in_("job", n)
        waiting = background(other.space("jobs").rd, "end")
        with jobs.subscribe("news"), jobs.claim("job", int):
            until(lambda: scrape(server)["linda_waiters", "jobs"] == 1)
            seen = scrape(server)
        jobs.out("end")
        waiting.result(PATIENCE)
    assert {key: value for key, value in seen.items() if "jobs" in key} == {
        ("linda_tuples", "jobs", "visible"): 5,
        ("linda_tuples", "jobs", "held"): 1,
        ("linda_tuples", "jobs", "delayed"): 2,
        ("linda_dead_tuples", "jobs"): 0,
        ("linda_waiters", "jobs"): 1,
        ("linda_subscriptions", "jobs"): 1,
        ("linda_written_total", "jobs"): 11,
        ("linda_taken_total", "jobs"): 3,
    }
    assert (seen["linda_spaces",], seen["linda_clients",], seen["linda_serving",]) == (1, 2, 1)


def test_a_group_is_one_subscription_and_its_backlog_is_no_space(serve):
    with connect((server := serve()).url) as client:
        ts = client.space("orders")
        with ts.subscribe("order", group="billing"), ts.subscribe("order", group="billing"):
            ts.publish("order")
            with_members = scrape(server)
        for seen in with_members, scrape(server):
            assert (seen["linda_subscriptions", "orders"], seen["linda_spaces",]) == (1, 1)
            assert not any(value for key, value in seen.items() if key[0] == "linda_tuples")


def test_each_backlog_shows_its_lag_to_those_who_may_read_all_its_spaces(serve, path):
    token = linda_token(path, "create", "monitor", "--read", "ours")
    server = serve("--token", "every-right", store=path)
    with connect(server.url, token="every-right") as client:
        ts = client.space("ours")
        ts.subscribe(pattern('a(?n), b(?n) @ "theirs"'), durable="spanning")
        ts.subscribe("a", int, group='odd "name"\n').close()
        ts.publish_many(("a", n) for n in range(3))
        lags = {key[1:]: value for key, value in scrape(server, token).items() if key[0] == "linda_lag"}
        assert lags == {("ours", 'odd "name"\n'): 3}
        for n in range(NAMED_BACKLOGS):
            ts.subscribe("c", durable=f"d{n}").close()
        ts.publish("c")
        lags = {key[1:]: value for key, value in scrape(server, "every-right").items() if key[0] == "linda_lag"}
        assert (len(lags), lags["ours", "spanning"], lags["*", "*"]) == (NAMED_BACKLOGS + 1, 0, 2)


def test_dead_tuples_count_for_their_space_even_when_it_is_gone(serve):
    with connect((server := serve()).url) as client:
        for ts in map(client.space, ("kept", "dropped")):
            ts.out("job")
            with ts.claim("job") as claim:
                claim.fail("no good")
        ts.drop()
    dead = {key[1]: value for key, value in scrape(server).items() if key[0] == "linda_dead_tuples"}
    assert dead == {"kept": 1, "dropped": 1}


def test_evals_are_counted_by_state(serve):
    routes = Routes(server := serve(), "jobs")  # a shared server has more spaces than the metrics name
    ids = [routes.post("submit", call="math:sqrt").body["id"] for _ in range(4)]
    routes.post("eval_cancel", id=ids[0])
    for _ in range(2):
        routes.post("eval_result", **routes.post("eval", tuple=[{"expr": "1 / 0"}]).body)
    counts = {key[2]: value for key, value in scrape(server).items() if key[:2] == ("linda_evals", routes.space)}
    assert counts == {"pending": 3, "running": 0, "done": 0, "failed": 2, "cancelled": 1}


def test_spaces_past_the_cap_are_summed(serve):
    server, many = serve(), 1100
    with connect(server.url) as client:
        for n in range(many):
            client.space(f"s{n}").out("x")
    written = {key[1]: value for key, value in scrape(server).items() if key[0] == "linda_written_total"}
    assert written == {f"s{n}": 1 for n in range(NAMED_SPACES)} | {"*": many - NAMED_SPACES}
    assert scrape(server)["linda_spaces",] == many


def test_a_token_sees_its_own_spaces_and_every_refusal(serve, path):
    token = linda_token(path, "create", "monitor", "--read", "ours")
    server = serve("--token", "every-right", store=path)
    for space in ("ours", "theirs"):
        Routes(server, space).post("eval", bearer("every-right"), tuple=["x", {"call": "math:sqrt"}])
    assert scrape(server, token)["linda_refusals_total", "unauthorized"] == 0
    Routes(server, "ours").post("out", bearer(token), tuple=["x"])
    Routes(server, "ours").post("out", tuple=["x"])
    for each, spaces in {token: {"ours"}, "every-right": {"ours", "theirs"}}.items():
        seen = scrape(server, each)
        assert {key[1] for key in seen if key[0] == "linda_tuples"} == spaces
        assert (seen["linda_spaces",], seen["linda_refusals_total", "unauthorized"]) == (len(spaces), 2)


def test_the_manual_lists_every_metric_and_the_cap(serve):
    server, page = serve("--max-memory", "1G"), read("docs/operating.md")
    Routes(server, "any").post("submit", call="math:sqrt")
    with connect(server.url) as client:
        client.space().subscribe("x", durable="d")
    listed = {name for row in table(page, "Monitoring") for name in re.findall(r"`(\w+)", row[0])}
    assert listed == {key[0] for key in scrape(server) if key[0].startswith("linda_")}
    assert f"the {NAMED_SPACES} oldest" in page and f"the {NAMED_BACKLOGS} oldest" in page


def test_an_index_counts_as_memory(serve):
    server = serve("--max-memory", "1G")
    with connect(server.url) as client:
        client.space().out_many(("n", n) for n in range(2000))
        before = scrape(server)["linda_memory_bytes",]
        assert client.space().count("n", 1999) == 1
        assert scrape(server)["linda_memory_bytes",] - before >= 2000 * 8
