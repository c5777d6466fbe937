"""The pytest fixture `linda`. pytest loads this wherever Linda is installed, so it imports nothing until it is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import pytest

if TYPE_CHECKING:
    from pytest_linda.client import FixtureClient


@pytest.fixture(name="linda")
def _linda() -> Iterator["FixtureClient"]:
    """A client of a new, empty Linda server. LINDA_URL names that server, so `connect()` reaches it too."""
    from linda.real_time import shielded_imports

    with shielded_imports(always=True):  # the test may yet import freezegun
        from linda_client import embedded
        from pytest_linda.client import FixtureClient

        client = cast(FixtureClient, embedded())
    client.__class__ = FixtureClient
    with client, pytest.MonkeyPatch.context() as patch:
        patch.setenv("LINDA_URL", client.url)
        yield client
