"""The front page and the list of spaces, as a person uses them in Chromium."""

import pytest
from playwright.sync_api import expect

import linda_client
from linda_client import call, formal
from tests.dashboard.scenes import button, column, deadlock, kill, notice, row
from tests.rig.browser import type_into
from tests.rig.servers import Server
from tests.rig.waiting import PATIENCE, blocked

LONG_NAME = "orders-of-the-northern-warehouse"


@pytest.fixture(scope="module")
def crowded():
    """219 spaces. The last few by name have the most tuples, and one has a dead one."""
    with Server() as server, linda_client.connect(server.url) as client:
        for n in range(216):
            client.space(f"a{n:03}").out_many([("x",)] * (1 + n // 213))
        client.space("b-orders").out("x")
        client.space("orders").out_many([("x",)] * 1000)
        kill(client.space(LONG_NAME), 1)
        yield server


def test_an_empty_server_says_how_to_begin_and_then_shows_its_spaces_and_groups(page, serve):
    server, urls = serve(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{server.url}/#/unused/tuples")
    expect(page.locator("main")).to_contain_text("nobody has used this space yet")
    page.get_by_role("link", name="Linda").click()
    expect(page.locator(".welcome")).to_contain_text(f'connect("{server.url}")')
    with linda_client.connect(server.url) as client:
        assert client.spaces() == []
        client.space("a").out("something")
        client.space("a").copy_collect("b", "nothing")
    expect(page.locator(".group a")).to_have_text(["a", "b"])
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()
    assert all(url.startswith(f"{server.url}/") for url in urls)
    server.kill()
    expect(page.locator("#status")).to_contain_text("Cannot reach")


def test_the_filter_takes_typing_and_narrows_the_list_and_the_table(page, crowded):
    page.goto(crowded.url)
    page.keyboard.press("/")
    page.keyboard.type("ORDERS")
    for _ in range(2):
        expect(page.locator("#spaces .name")).to_have_text(["b-orders", "orders", LONG_NAME])
        expect(column(page, "Space")).to_have_text(["Total", "b-orders", "orders", LONG_NAME])
        expect(page.get_by_label("Filter spaces")).to_have_value("ORDERS")
        page.reload()


def test_enter_opens_what_was_typed_and_not_what_was_listed_and_frees_the_keys(page, crowded):
    page.goto(crowded.url)
    expect(page.locator("#spaces .name").first).to_have_text("a000")
    type_into(page.get_by_label("Filter spaces"), "orders\n")
    expect(page.locator("h1")).to_have_text("orders")
    expect(page.locator(".tabs a")).to_have_count(9)
    page.keyboard.press("9")
    expect(page.locator(".panel")).to_contain_text("No dead tuples")


def test_tab_goes_through_the_filter_and_arrows_through_the_list(page, crowded):
    page.goto(crowded.url)
    expect(page.locator(".finding")).to_have_count(1)
    expect(page.locator("#spaces a")).to_have_count(50)
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Filter spaces")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    expect(page.locator(".finding a")).to_be_focused()
    for key in ("/", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("a001")


def test_spaces_have_totals_and_are_sorted_over_all_pages(page, crowded):
    page.goto(crowded.url)
    expect(page.get_by_role("heading", name="219 spaces")).to_be_visible()
    expect(column(page, "Tuples").first).to_have_text("1,220")
    expect(column(page, "Dead").first).to_have_text("1")
    page.locator("th").get_by_role("link", name="Tuples").click()
    expect(column(page, "Space").nth(1)).to_have_text("orders")
    expect(column(page, "Space").nth(2)).to_have_text("a213")
    page.get_by_role("link", name="Next").click()
    for _ in range(2):
        expect(column(page, "Space").nth(1)).to_have_text("a046")
        page.reload()
    page.go_back()
    expect(column(page, "Space").nth(1)).to_have_text("orders")


def test_badges_leave_a_name_whole(page, crowded):
    page.goto(f"{crowded.url}/#/?filter=northern")
    expect(page.locator("#spaces .badge")).to_have_text("1 dead")
    assert page.locator("#spaces .name").evaluate("name => name.scrollWidth <= name.clientWidth")


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
def test_every_kind_of_trouble_leads_the_page_though_its_space_is_on_a_later_one(page, serve):
    server = serve()
    with linda_client.connect(server.url, name="tester") as client:
        for n in range(60):
            client.space(f"a{n}").out("x")
        blocked(client.space("idle"), client.space("idle").claim, "job", int)
        waiting = blocked(client.space("waits"), client.space("waits").rd, "reply", formal("n"))
        kill(client.space("dies"), 2)
        client.space("lags").subscribe("t", group="billing").close()
        client.space("lags").publish("t")
        client.space("stranded").eval("root", call("math:sqrt", 4))
        client.space("full").configure(capacity=1)
        client.space("full").schedule("pulse", "beat", every=0.05)
        with deadlock(client.space("locks")):
            page.goto(server.url)
            findings = page.locator(".finding")
            expect(findings.locator("a")).to_have_text(["locks", "stranded", "dies", "lags", "full", "waits", "locks"])
            expect(findings).to_contain_text(
                [
                    'tester holds ("lock", "a") and waits for ("lock", "b")',
                    "linda-worker --allow math --space stranded",
                    "2 dead tuples",
                    "The group billing is 1 event behind",
                    "pulse missed its latest tick",
                    'for ("reply", ?n)',
                ]
            )
            page.set_viewport_size({"width": 360, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            findings.get_by_role("link", name="locks").first.click()
            expect(page.locator(".alerts")).to_contain_text("Deadlock")
            button(row(page, '"a"'), "Release").click()
            button(page.get_by_role("dialog"), "Release").click()
            expect(notice(page)).to_have_text("Released 1 tuple.")
            expect(page.locator(".alerts")).to_have_count(0)
        client.space("waits").out("reply", 1)
        waiting.result(PATIENCE)
