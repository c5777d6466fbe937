"""Waiters, holders, subscribers, jobs and schedules, in Chromium."""

import pytest
from playwright.sync_api import expect

import linda_client
from linda_client import LeaseLost, call, formal
from tests.dashboard.scenes import button, column, notice, row
from tests.rig import jobs
from tests.rig.browser import double_click
from tests.rig.waiting import PATIENCE, blocked, until


def test_every_waiter_is_shown_with_its_nearest_miss_on_a_narrow_screen(page, ts, show):
    page.set_viewport_size({"width": 360, "height": 700})
    ts.out("job", 1.0)
    waits = [blocked(ts, ts.rd, "job", formal("n", int), where=f"n > {least}") for least in range(12)]
    expect(show("waiters").locator("tbody tr").last).to_contain_text('("job", ?n:int)where n > 11')
    expect(column(page, "Nearest miss").locator("code")).to_have_text(['("job", 1.0)'] * 12)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    ts.out("job", 100)
    assert all(wait.result(PATIENCE) for wait in waits)


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
def test_a_hold_is_released_and_a_double_click_does_not_confirm_that(page, ts, show):
    ts.out("job", 1)
    confirm = button(page.get_by_role("dialog"), "Release")
    with pytest.raises(LeaseLost), ts.claim("job", int):
        double_click(button(show("holders"), "Release"), between=confirm.hover)
        expect(confirm).to_be_visible()
        confirm.click()
        expect(notice(page)).to_have_text("Released 1 tuple.")
    assert ts.count("job", 1) == 1


def test_a_subscriber_is_shown_by_its_clients_name(page, ts, show):
    with ts.subscribe("t", formal("c"), where="c > limit", params={"limit": 30}):
        ts.publish("t", 31)
        cells = show("subscriptions").locator("td")
        expect(cells).to_contain_text(["tester", "c > limitlimit = 30", "1", "0"])


def test_a_group_is_shown_with_its_members_and_its_lag(page, server, ts, show):
    terms = {"group": "billing", "by": "user"}
    with linda_client.connect(server.url, name="second") as other, ts.subscribe("paid", formal("user"), **terms) as own:
        ts.publish_many([("paid", "ann")] * 3)
        claims = own.claims()
        with next(claims), other.space(ts.name).subscribe("paid", formal("user"), **terms):
            cells = show("groups").locator("td")
            expect(cells).to_contain_text(["billing", "by user", "tester · 1 in handsecond · idle", "3"])
    expect(column(page, "Members")).to_have_text("no members")


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
def test_jobs_are_followed_retried_and_cancelled(page, server, ts, show):
    failing, slow = ts.submit(jobs.needs_a_tuple), ts.submit(jobs.halfway)
    panel = show("jobs")
    expect(panel.locator(".alerts")).to_contain_text("2 jobs that nobody can run")
    with jobs.worker(server, ts.name):
        expect(row(panel, slow.id).locator("td")).to_contain_text(["halfway", "running", "1", '{"done": 0.5}'])
        expect(column(page, "Running")).to_contain_text("halfway")
        expect(panel.locator(".alerts")).to_have_count(0)
        page.locator(".chip", has_text="failed").click()
        expect(column(page, "Job")).to_have_count(1)
        expect(column(page, "Job")).to_contain_text("ConnectionResetError: not mended yet")
        ts.out("mended")
        button(panel, "Retry").click()
        expect(notice(page)).to_have_text("The job is queued again.")
        page.go_back()
        button(row(panel, slow.id), "Cancel").click()
        button(page, "Cancel the job").click()
        expect(column(page, "State")).to_have_text(["cancelled", "done"])
    assert failing.result(PATIENCE) == "well"


def test_jobs_are_paged_newest_first(page, ts, show):
    handles = [ts.eval("root", call("math:sqrt", n), delay=3600) for n in range(51)]
    expect(show("jobs").locator("tbody tr").first).to_contain_text(handles[-1].id)
    page.get_by_role("link", name="Next").click()
    expect(column(page, "Job")).to_contain_text([handles[0].id])
    ts.drop()


def test_schedules_are_listed_and_removed(page, ts, show):
    ts.schedule("nightly", "root", call("math:sqrt", 2), cron="0 3 * * *", tz="Europe/Paris")
    ts.schedule("pulse", "beat", every=300)
    show("schedules")
    expect(column(page, "When")).to_have_text(["0 3 * * *Europe/Paris", "every 5 min"])
    expect(column(page, "Next").last).to_contain_text("in 4 min")
    button(row(page, "nightly"), "Remove").click()
    button(page.get_by_role("dialog"), "Remove").click()
    until(lambda: [each["name"] for each in ts.schedules()] == ["pulse"])
    expect(column(page, "Schedule")).to_have_text(["pulse"])
