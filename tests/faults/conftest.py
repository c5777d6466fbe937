"""A restart takes far longer than a request, so a test here drives every client and transport through the same one."""

from contextlib import ExitStack

import pytest

from tests.rig.proxy import Proxy
from tests.rig.ways import WAYS


@pytest.fixture
def proxy_to():
    with ExitStack() as proxies:
        yield lambda server: proxies.enter_context(Proxy(server))


@pytest.fixture
def connect(proxy_to, serve):
    """Make a client that is closed while its proxy and its server are still there."""
    with ExitStack() as clients:
        yield lambda url, way=WAYS[0], **options: clients.enter_context(way.connect(url, **options))


@pytest.fixture
def every_way(connect, name):
    """A space through each way in, all of different names."""
    return lambda url, **options: [connect(url, way, **options).space(f"{name}-{way}") for way in WAYS]
