"""The dashboard as a person uses it, in Chromium."""

import pytest
from playwright.sync_api import expect

import linda_client
from linda_client import LeaseLost, call, expr, formal
from tests.rig.browser import browser, page  # noqa: F401
from tests.rig.programs import Process, require
from tests.rig.tokens import linda_token
from tests.rig.waiting import PATIENCE, blocked, until

# ruff: noqa: F811

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>\x1b[31m"


@pytest.fixture
def ts(server, name):
    with linda_client.connect(server.url, name="<i>tester</i>\x1b") as client:
        yield client.space(name)


@pytest.fixture
def show(page, server, name):
    def open_tab(tab):
        page.goto(f"{server.url}/#/{name}/{tab}")
        return page.locator(".panel")

    return open_tab


def search(page, template, guard=""):
    page.get_by_label("Template").fill(template)
    page.get_by_label("Guard").fill(guard)
    page.keyboard.press("Enter")


def test_an_empty_server_says_how_to_begin_and_then_shows_its_spaces_and_groups(page, serve):
    server, urls = serve(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{server.url}/#/unused/tail")
    expect(page.get_by_role("alert")).to_contain_text("no space 'unused'")
    page.get_by_role("link", name="Linda").click()
    expect(page.locator(".welcome")).to_contain_text(f'connect("{server.url}")')
    with linda_client.connect(server.url) as client:
        assert client.spaces() == []
        client.space("a").out("something")
        client.space("a").copy_collect("b", "nothing")
    expect(page.locator(".group a")).to_have_text(["a", "b"])
    assert all(url.startswith(f"{server.url}/") for url in urls)
    server.kill()
    expect(page.locator("#status")).to_contain_text("Cannot reach")


def test_tuples_are_searched_and_paged(page, ts, show):
    ts.out_many([("job", n) for n in range(120)] + [("note", "x")])
    panel = show("tuples")
    expect(page.locator(".key").first).to_have_text("121 visible")
    panel.locator(".chip", has_text='("note", ?str)').click()
    expect(panel.locator("td code")).to_have_text(['("note", "x")'])
    search(page, "job(?n:int)", "n >= 68")
    expect(panel.locator("td code")).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(panel.locator("td code")).to_have_text(['("job", 118)', '("job", 119)'])
    search(page, '("job", ?n int)')
    expect(page.get_by_role("alert")).to_contain_text("^")


def test_markup_and_escapes_show_as_text_in_the_tail_and_the_list(page, ts, show):
    ts.out("first")
    panel = show("tail")
    expect(panel).to_contain_text("Listening")
    ts.out(MARKUP)
    for shown in ("Written", "Age"):
        expect(panel.locator("thead")).to_contain_text(shown)
        expect(panel).to_contain_text(r'("<img src=x onerror=alert(1)><b>bold</b>\x1b[31m")')
        expect(panel).to_contain_text(r"<i>tester</i>\u001b")
        expect(panel.locator("img, b, i")).to_have_count(0)
        page.keyboard.press("1")
    until(lambda: ts.stats()["subscriptions"] == 0)


def test_a_waiter_is_shown_with_its_nearest_miss_on_a_narrow_screen(page, ts, show):
    page.set_viewport_size({"width": 360, "height": 700})
    ts.out("job", 1.0)
    waiting = blocked(ts, ts.in_, "job", formal("n", int), where="n > 0")
    expect(show("waiters").locator("tbody tr")).to_contain_text(['("job", ?n:int)where n > 0'])
    expect(page.locator("[data-label='Nearest miss']")).to_contain_text('("job", 1.0)')
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360
    ts.out("job", 1)
    waiting.result(PATIENCE)


def test_a_hold_is_released(page, ts, show):
    ts.out("job", 1)
    page.on("dialog", lambda dialog: dialog.accept())
    with pytest.raises(LeaseLost), ts.claim("job", int):
        show("holders").get_by_role("button", name="Release").press("Enter")
        expect(page.locator(".notice")).to_have_text("Released 1 tuple.")
    assert ts.count("job", 1) == 1


def test_a_dead_tuple_shows_its_traceback_and_is_retried(page, ts, show):
    ts.out("job", 13)
    with ts.claim("job", int) as claim:
        claim.fail(f"Traceback:\n  {MARKUP}\nValueError: unlucky")
    panel = show("dead")
    panel.get_by_text("ValueError: unlucky", exact=True).click()
    expect(panel.locator("details[open] pre")).to_contain_text("<b>bold</b>")
    panel.get_by_role("button", name="Retry").click()
    expect(panel).to_contain_text("No dead tuples")
    assert ts.count("job", 13) == 1


def test_a_failed_eval_has_no_retry_button(ts, show):
    ts.eval("ratio", expr("1 / 0"))
    panel = show("dead")
    expect(panel).to_contain_text("Repeat the eval")
    expect(panel.get_by_role("button", name="Retry")).to_have_count(0)


def test_subscriptions_and_evals_are_listed(page, server, ts, show):
    with ts.subscribe("t", formal("c"), where="c > limit", params={"limit": 30}, name="alarm"):
        ts.publish("t", 31)
        cells = show("subscriptions").locator("td")
        expect(cells).to_contain_text(["alarm", "c > limit", "limit = 30", "out", "1", "0"])
    handle = ts.eval("nap", call("time:sleep", 60))
    expect(show("evaluators")).to_contain_text("Waiting to run: 1 eval.")
    with Process(require("linda-worker"), "--url", server.url, "--space", ts.name, "--allow", "time"):
        expect(page.locator("[data-label='Running']", has_text="time:sleep")).to_be_visible()
        handle.cancel()


def test_a_token_is_asked_for_and_bounds_what_is_seen_under_a_prefix(page, serve, path):
    token = linda_token(path, "create", "viewer", "--read", "open")
    server, urls = serve("--token", "root", store=path), []

    def strip_prefix(route):
        urls.append(route.request.url)
        route.continue_(url=route.request.url.replace("/linda/", "/", 1))

    page.route("**/*", strip_prefix)
    with linda_client.connect(server.url, token="root") as client:
        client.space("secret").out("x")
        client.space("open").out("x")
        page.goto(f"{server.url}/linda/#/open/holders")
        page.get_by_role("textbox", name="Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("wrong")
        page.get_by_role("textbox", name="Token").fill(token)
        with client.space("open").claim("x"):
            page.keyboard.press("Enter")
            expect(page.get_by_role("button", name="Release")).to_be_disabled()
    expect(page.locator("#spaces .name")).to_have_text(["open"])
    assert all(url.startswith(f"{server.url}/linda/") and token not in url for url in urls)
