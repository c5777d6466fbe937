import pytest

from linda_client import connect
from tests.rig.http import CBOR, JSON, Routes


@pytest.fixture(params=[JSON, CBOR], ids=["json", "cbor"])
def either(request, server, name):
    """Like `routes`, once in each media type."""
    return Routes(server, name, request.param)


@pytest.fixture
def ts(server, name):
    """The same space as `routes`, through the Python client."""
    with connect(server.url) as client:
        yield client.space(name)
