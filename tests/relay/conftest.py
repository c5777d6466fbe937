import pytest

from tests.relay.rig import Tree


@pytest.fixture
async def tree():
    async with Tree() as tree:
        yield tree
