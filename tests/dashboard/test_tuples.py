"""Searching tuples and following them, in Chromium."""

import signal

from playwright.sync_api import expect

import linda_client
from tests.dashboard.scenes import button, column, search
from tests.rig.programs import unix_only
from tests.rig.waiting import until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>\x1b[31m"
LEFT_EDGES = "spans => spans.map(span => span.getBoundingClientRect().left)"


def test_tuples_are_searched_and_paged_and_the_place_is_kept(page, ts, show):
    ts.out_many([("job", n) for n in range(170)] + [("note", "x")])
    found = show("tuples").locator("td code")
    expect(page.locator(".key").first).to_have_text("171 visible")
    page.locator(".chip", has_text='("note", ?str)').click()
    expect(found).to_have_text(['("note", "x")'])
    search(page, "job(?n:int)", "n >= 68")
    expect(found.first).to_have_text('("job", 68)')
    expect(page.get_by_label("Guard")).to_be_focused()
    page.get_by_role("link", name="Next").click()
    expect(found.first).to_have_text('("job", 118)')
    expect(found.first).to_be_in_viewport()
    page.get_by_role("link", name="Next").click()
    for _ in range(2):
        expect(found).to_have_text(['("job", 168)', '("job", 169)'])
        page.reload()
    page.go_back()
    expect(found.last).to_have_text('("job", 167)')
    expect(found.last).to_be_in_viewport()
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Template")).to_have_value('("note", ?str)')
    search(page, '("job", ?n int)')
    expect(page.get_by_role("alert")).to_contain_text("^")


def test_an_empty_search_gives_its_real_reason(page, ts, show):
    panel = show("tuples")
    search(page, "job(1)")
    expect(panel).to_contain_text("No tuples here")
    ts.out("job", 1.0)
    expect(panel.locator(".empty")).to_contain_text("float")
    search(page, "job(?n)", "n > 5")
    expect(panel.locator(".empty")).to_contain_text('The nearest is ("job", 1.0): the guard n > 5 is not true of it')


def test_a_clipped_tuple_is_expanded_in_the_tail_and_the_list(page, ts, show):
    expect(show("tail")).to_contain_text("Listening")
    ts.out("long", "x" * 1000, "the end")
    for heading in ("Written", "Age"):
        expect(column(page, heading)).to_have_count(1)
        button(page, "Show all").click()
        ts.out("more")
        expect(column(page, heading)).to_have_count(2)
        expect(page.locator("td code", has_text="the end")).to_be_visible()
        ts.clear("more")
        page.keyboard.press("1")


def test_right_to_left_fields_keep_their_order(page, ts, show):
    ts.out("שלום", 1, 2, "עולם")
    fields = show("tuples").locator("td code span")
    expect(fields).to_have_count(4)
    edges = fields.evaluate_all(LEFT_EDGES)
    assert edges == sorted(edges)


def test_markup_and_escapes_show_as_text_in_a_tail_that_began_before_its_space(page, server, name, show):
    panel = show("tail")
    expect(panel).to_contain_text("Listening")
    with linda_client.connect(server.url, name="<i>tester</i>\x1b") as client:
        client.space(name).out(MARKUP)
        for shown in ("Written", "Age"):
            expect(panel.locator("thead")).to_contain_text(shown)
            expect(panel).to_contain_text(r'("<img src=x onerror=alert(1)><b>bold</b>\x1b[31m")')
            expect(panel).to_contain_text(r"<i>tester</i>\u001b")
            expect(panel.locator("img, b, i")).to_have_count(0)
            page.keyboard.press("1")
        until(lambda: client.space(name).stats()["subscriptions"] == 0)


def test_a_tail_counts_what_went_by_in_a_pause(page, ts, show):
    expect(show("tail")).to_contain_text("Listening")
    button(page, "Pause").click()
    for start in range(0, 150, 50):
        ts.publish_many([("n", n) for n in range(start, start + 50)])
        until(lambda: ts.subscriptions()[0]["lag"] == 0)
    button(page, "Resume").click()
    expect(column(page, "Tuple").first).to_have_text('("n", 149)')
    expect(column(page, "Tuple").nth(98)).to_have_text('("n", 51)')
    expect(column(page, "Tuple").last).to_have_text("51 events went by while this was paused")


def follow_a_space(page, server):
    page.goto(f"{server.url}/#/news/tail")
    expect(page.locator(".panel")).to_contain_text("Listening")
    expect(page.locator("#status")).to_have_text("Live")


def see_the_gap_and_what_follows(page, server):
    with linda_client.connect(server.url) as client:
        until(lambda: client.space("news").publish("later") or page.get_by_text('("later")').count())
    expect(column(page, "Tuple").last).to_contain_text("events may be missing")
    expect(page.locator("#status")).to_have_text("Live")


def test_a_tail_marks_a_restart(page, serve):
    follow_a_space(page, server := serve())
    server.kill()
    server.start()
    see_the_gap_and_what_follows(page, server)


@unix_only
def test_a_frozen_server_is_not_called_live(page, serve):
    follow_a_space(page, server := serve())
    server.process.signal(signal.SIGSTOP)
    expect(page.locator("#status")).to_contain_text("does not answer")
    expect(page.locator(".stale .charts")).to_be_visible()
    expect(column(page, "Event")).to_have_text("gap")
    server.process.signal(signal.SIGCONT)
    see_the_gap_and_what_follows(page, server)
