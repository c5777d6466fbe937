"""Dead tuples in Chromium: their causes, and retrying and discarding them."""

import traceback

from playwright.sync_api import expect

from linda_client import expr
from tests.dashboard.scenes import button, column, kill, notice, row, search, two_causes
from tests.rig.browser import double_click


def test_causes_are_counted_and_each_is_retried_or_discarded_as_one(page, client, ts, show):
    kill(ts, 300, two_causes)
    causes, dead = show("dead").locator(".causes"), client.space(f"{ts.name}.dead")
    expect(column(page, "Count")).to_have_text(["200", "100"])
    causes.get_by_role("link", name="KeyError: …").click()
    expect(page.locator(".paged .error").first).to_have_text("KeyError: 'user-0'")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".paged .error")).to_have_text([f"KeyError: 'user-{n}'" for n in range(150, 300, 3)])
    button(row(causes, "ValueError"), "Retry these").click()
    expect(notice(page)).to_have_text("Retried 200 tuples.")
    assert (ts.count(...), dead.count(...)) == (200, 100)
    button(causes, "Discard these").click()
    expect(page.get_by_role("dialog")).to_contain_text("Discard 100 dead tuples?")
    button(page, "Discard").last.click()
    expect(notice(page)).to_have_text("Discarded 100 tuples.")
    assert (ts.count(...), dead.count(...)) == (200, 0)


def test_discarding_needs_a_yes_which_neither_enter_nor_escape_gives(page, client, ts, show):
    kill(ts, 2)
    discard, dialog = button(show("dead"), "Discard").first, page.get_by_role("dialog")
    for keys in (["Enter"], ["Escape"], ["Tab", "Enter"]):
        assert client.space(f"{ts.name}.dead").count(...) == 2
        discard.press("Enter")
        expect(dialog).to_contain_text('("job", 0)')
        for key in keys:
            page.keyboard.press(key)
        expect(dialog).to_be_hidden()
    expect(notice(page)).to_have_text("Discarded 1 tuple.")
    expect(page.locator(".paged td code")).to_have_text(['("job", 1)'])
    expect(page.locator(".panel")).to_be_focused()


def test_a_button_acts_only_on_the_matches_of_the_search(page, ts, show):
    kill(ts, 9, two_causes)
    show("dead")
    search(page, "job(?n)", "n < 3")
    expect(column(page, "Count")).to_have_text(["2", "1"])
    button(page, "Retry all").click()
    expect(notice(page)).to_have_text("Retried 3 tuples.")
    assert [ts.count("job", n) for n in range(4)] == [1, 1, 1, 0]


def test_a_double_click_retries_one_tuple_though_the_next_has_moved_under_the_mouse(page, ts, show):
    kill(ts, 3)
    retries = button(show("dead"), "Retry")
    double_click(retries.first, between=lambda: expect(notice(page)).to_have_text("Retried 1 tuple."))
    expect(page.locator("body.busy")).to_have_count(0)
    expect(retries).to_have_count(2)
    assert ts.count(...) == 1


def test_a_refusal_is_shown_in_the_window_however_long_the_list(page, ts, show):
    kill(ts, 50)
    ts.configure(capacity=1)
    ts.out("filler")
    button(show("dead"), "Retry").first.click()
    expect(notice(page)).to_contain_text("has no room")
    expect(notice(page)).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")
    expect(notice(page)).to_be_hidden()


def test_a_failed_eval_is_run_again_and_a_groups_event_goes_back_to_its_group(page, ts, show):
    ts.eval("ratio", expr("1 / 0"))
    with ts.subscribe("paid", int, group="billing", attempts=1) as group:
        ts.publish("paid", 7)
        for claim in group.claims(until_empty=True):
            with claim:
                claim.fail("TimeoutError: the bank")
    causes, (before,) = show("dead").locator(".causes"), ts.evals()
    button(row(causes, "subscription billing"), "Retry these").click()
    expect(causes.locator("tbody tr")).to_have_count(1)
    expect(notice(page)).to_have_text("Retried 1 tuple.")
    assert (ts.subscriptions()[0]["lag"], ts.count(...)) == (1, 0)
    button(row(causes, "1 eval"), "Retry these").click()
    expect(page.locator("body:not(.busy) #notice")).to_be_visible()
    assert ts.evals()[0]["ended"] > before["ended"]


def test_the_headline_of_a_group_or_a_long_message_opens_to_the_traceback(page, ts, show):
    def raised(n):
        try:
            raise [ExceptionGroup("tasks", [OSError("disk")]), ValueError("first\n<b>second</b>")][n]
        except Exception:
            return traceback.format_exc()

    kill(ts, 2, raised)
    summaries = show("dead").locator("summary")
    expect(summaries).to_have_text(["ExceptionGroup: tasks (1 sub-exception): OSError: disk", "ValueError: first"])
    summaries.last.click()
    kill(ts, 1)
    expect(page.locator(".paged tbody tr")).to_have_count(3)
    expect(page.locator("details[open] pre")).to_contain_text("<b>second</b>")
