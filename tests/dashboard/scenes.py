"""The troubles that the dashboard is for, and the parts of the page that show them."""

import json
import threading
from contextlib import contextmanager

from tests.rig.browser import type_into
from tests.rig.http import request
from tests.rig.tokens import bearer
from tests.rig.waiting import PATIENCE, background

EVERYTHING = ["(...)", {}, None]


def ask(server, question, token=None, **args):
    return request(server, "POST", f"/dashboard/{question}", json.dumps(args), bearer(token))


def kill(ts, count, error=lambda n: f"ValueError: {n} is unlucky"):
    """Have so many tuples ("job", n) die, each of `error(n)`."""
    ts.out_many([("job", n) for n in range(count)])
    for n in range(count):
        with ts.claim("job", n, attempts=1) as claim:
            claim.fail(error(n))


def two_causes(n):
    return f"ValueError: {n} is unlucky" if n % 3 else f"KeyError: 'user-{n}'"


@contextmanager
def deadlock(ts):
    """Two holds, each of which waits for the other's tuple until the block ends."""
    ts.out_many([("lock", "a"), ("lock", "b")])
    both = threading.Barrier(2)

    def work(mine, other):
        with ts.hold("lock", mine):
            both.wait(PATIENCE)
            ts.rd("lock", other)

    threads = [background(work, *names) for names in ("ab", "ba")]
    yield
    ts.out("lock", "b")
    for thread in threads:
        thread.exception(PATIENCE)


def search(page, template, guard=""):
    type_into(page.get_by_label("Template"), template)
    type_into(page.get_by_label("Guard"), guard)
    page.keyboard.press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def column(page, heading):
    return page.locator(f"td[data-label='{heading}']")


def row(page, text):
    return page.locator("tbody tr", has_text=text)


def notice(page):
    return page.locator("#notice p")
