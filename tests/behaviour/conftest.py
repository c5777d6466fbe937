"""A test here that uses `ts`, `client` or `connect` runs on each client and each transport.

One of those four ways leads to a server on SQLite and one to a node on PostgreSQL, so every behaviour is tested on
every store at no extra cost. BEHAVIOUR_STORE=postgres leads them all to one store.
"""

import os
from contextlib import ExitStack

import pytest

import linda_client
from tests.rig.ways import TRANSPORTS, WAYS


def pytest_generate_tests(metafunc):
    chooses_its_own = any(mark.args[0] == "way" for mark in metafunc.definition.iter_markers("parametrize"))
    if "way" in metafunc.fixturenames and not chooses_its_own:
        stores = [os.environ.get("BEHAVIOUR_STORE", store) for store in ("sqlite", "memory", "postgres", "memory")]
        cases = [pytest.param(way, store, id=f"{way}-{store}") for way, store in zip(WAYS, stores, strict=True)]
        metafunc.parametrize(("way", "server"), cases, indirect=True, scope="function")


@pytest.fixture
def way(request, server):
    return request.param


@pytest.fixture(scope="session")
def server(request):
    store = getattr(request, "param", "memory")
    return request.getfixturevalue(f"{store}_server")


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    """For a test that is about one of the clients."""
    return request.param


@pytest.fixture
def connect(way, server):
    """Make a client that is closed after the test."""
    with ExitStack() as clients:
        yield lambda url=server.url, **options: clients.enter_context(way.connect(url, **options))


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def ts(client, name):
    return client.space(name)


@pytest.fixture
def other(connect, name):
    """The same space as `ts`, through another client."""
    return connect().space(name)


@pytest.fixture
def dest(client, name):
    """A second space, through the same client as `ts`."""
    return client.space(f"{name}-dest")


@pytest.fixture
def sync(server):
    """One sync client, for what cannot differ between the ways."""
    with linda_client.connect(server.url) as client:
        yield client


@pytest.fixture
def sync_ts(sync, name):
    return sync.space(name)
