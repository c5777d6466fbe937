"""Headless Chromium. A test module imports the fixtures: `from tests.rig.browser import browser, page`.

Playwright's blocking API keeps an event loop running in this thread, which would break asyncio tests. So the browser
lasts for one module only, and such a module must have no async tests.
"""

import pytest

from tests.rig.programs import require
from tests.rig.waiting import PATIENCE

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = require("chromium")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """A page with storage of its own. The test fails if a script on it throws."""
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page, thrown = context.new_page(), []
        page.on("pageerror", lambda error: thrown.append(error))
        yield page
        assert not thrown


def type_into(box, text):
    """Click a box, and type over what it has. Playwright's `fill` presses no key, so it misses a deaf box."""
    box.click()
    box.page.keyboard.press("ControlOrMeta+a")
    box.page.keyboard.press("Backspace")
    box.page.keyboard.type(text)


def double_click(button, between):
    """Click twice at one spot, calling `between` meanwhile, so that the page can change under the mouse."""
    button.hover()
    mouse = button.page.mouse
    mouse.down()
    mouse.up()
    between()
    mouse.down(click_count=2)
    mouse.up(click_count=2)
