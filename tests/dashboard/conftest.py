import pytest

import linda_client
from tests.rig.browser import browser, page  # noqa: F401


@pytest.fixture
def client(server):
    with linda_client.connect(server.url, name="tester") as client:
        yield client


@pytest.fixture
def ts(client, name):
    return client.space(name)


@pytest.fixture
def show(page, server, name):  # noqa: F811
    """Open a tab of the space `name`, and give its content."""

    def open_tab(tab):
        page.goto(f"{server.url}/#/{name}/{tab}")
        return page.locator(".panel")

    return open_tab
