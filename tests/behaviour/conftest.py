"""A test here that uses `ts`, `client` or `connect` runs on each client and each transport."""

from contextlib import ExitStack

import pytest

from tests.rig.ways import TRANSPORTS, WAYS


@pytest.fixture(params=WAYS, ids=str)
def way(request):
    return request.param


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
