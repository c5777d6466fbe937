"""The pytest fixture `linda`. pytest loads this wherever Linda is installed, so it imports nothing until it is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from linda_client import Client


@pytest.fixture(name="linda")
def _linda() -> Iterator["Client"]:
    """A client of a new, empty Linda server. LINDA_URL names that server, so `connect()` reaches it too."""
    from linda_client import embedded

    with embedded() as client, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LINDA_URL", client.url)
        yield client
