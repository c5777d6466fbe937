"""The dashboard with tokens, under a proxy's prefix, and in a cluster."""

import os
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import linda_client
from tests.dashboard.scenes import ask, button, column, kill, notice, row
from tests.rig.browser import type_into
from tests.rig.http import request
from tests.rig.postgres import Cluster
from tests.rig.programs import require, unix_only
from tests.rig.tokens import bearer, linda_token
from tests.rig.waiting import PATIENCE, until


def log_in(page, token):
    type_into(page.get_by_role("textbox", name="Token"), f"{token}\n")


def open_under_a_prefix(page, server, place=""):
    """Gives the list of the URLs that the page asks for."""
    urls = []

    def strip_prefix(route):
        urls.append(route.request.url)
        route.continue_(url=route.request.url.replace("/linda/", "/", 1))

    page.route("**/*", strip_prefix)
    page.goto(f"{server.url}/linda/{place}")
    return urls


def test_a_token_is_asked_for_and_bounds_what_is_seen_and_done_under_a_prefix(page, serve, path):
    token = linda_token(path, "create", "viewer", "--read", "open")
    server = serve("--token", "root", store=path)
    with linda_client.connect(server.url, token="root") as client:
        kill(client.space("secret"), 5)
        kill(client.space("open"), 1)
    urls = open_under_a_prefix(page, server)
    log_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("wrong")
    log_in(page, token)
    expect(column(page, "Dead")).to_have_text(["1", "1"])
    expect(page.locator("#spaces .name")).to_have_text(["open"])
    page.locator(".finding a").click()
    for label in ("Retry", "Discard", "Retry these", "Discard these"):
        expect(button(page.locator("main"), label)).to_be_disabled()
    assert all(url.startswith(f"{server.url}/linda/") and token not in url for url in urls)


@unix_only
def test_the_welcome_snippets_work_with_a_token(page, serve):
    require("curl")
    server = serve("--token", "root")
    page.goto(server.url)
    log_in(page, "root")
    expect(page.locator(".welcome pre")).to_have_count(3)
    export, python, curl = page.locator(".welcome pre").all_inner_texts()
    script = f'{export.replace("your-token", "root")}\n"$0" -c "$1"\n{curl}'
    subprocess.run(["sh", "-ec", script, sys.executable, python], check=True, env=os.environ | {"no_proxy": "*"})
    expect(column(page, "Tuples")).to_have_text(["2", "2"])


@pytest.fixture
def nodes(postgres):
    """A node, another, and a space of each. Each space has dead tuples."""
    with Cluster(postgres) as cluster:
        here, there = (cluster.add("--token", "root") for _ in range(2))
        until(lambda: all(len(ask(each, "spaces", "root").body["nodes"]) == 2 for each in cluster.nodes))
        with linda_client.connect(here.url, token="root") as client:
            for name in "ab":
                kill(client.space(name), 3)
        listed = request(here, "GET", "/v1/cluster", None, bearer("root")).body["nodes"]
        spaces = {node["url"]: node["groups"][0][0] for node in listed}
        yield here, there, spaces[here.url], spaces[there.url]
        assert not [node.stderr for node in cluster.nodes if "Traceback" in node.stderr]


def test_one_node_shows_and_mends_the_whole_cluster_under_a_prefix(page, nodes):
    here, there, _, far = nodes
    urls = open_under_a_prefix(page, here)
    log_in(page, "root")
    expect(column(page, "Dead")).to_have_text(["6", "3", "3"])
    expect(row(page.locator("[data-key=nodes]"), here.url)).to_contain_text("(this one)")
    expect(row(page.locator(".spaces"), there.url).get_by_role("link").first).to_have_text(far)
    page.locator(".finding").get_by_role("link", name=far).click()
    button(page, "Retry these").click()
    expect(notice(page)).to_have_text("Retried 3 tuples.")
    page.keyboard.press("2")
    expect(page.locator(".panel")).to_contain_text("Listening")
    with linda_client.connect(there.url, token="root") as client:
        client.space(far).in_("job", 1, timeout=PATIENCE)
        expect(column(page, "Tuple")).to_have_text(['("job", 1)'])
        there.stop()
        until(lambda: client.space(far).publish("moved") or page.get_by_text('("moved")').count())
    expect(column(page, "Tuple").filter(has_text="events may be missing").first).to_be_visible()
    assert all(url.startswith(f"{here.url}/linda/") for url in urls)


@unix_only
def test_a_node_that_gives_no_answer_is_named(nodes):
    here, there, near, _ = nodes
    there.process.signal(signal.SIGSTOP)
    findings = ask(here, "attention", "root").body["findings"]
    there.process.signal(signal.SIGCONT)
    assert [each["node"] for each in findings["nodes"]["worst"]] == [there.url]
    assert [each["space"] for each in findings["dead"]["worst"]] == [near]


def test_a_node_that_refuses_the_token_is_not_taken_for_a_dead_one(page, postgres):
    with Cluster(postgres) as cluster:
        here, there = (cluster.add("--token", token) for token in ("root", "another"))
        page.goto(here.url)
        log_in(page, "root")
        expect(page.locator(".finding", has_text=there.url)).to_contain_text("It refused your token")
