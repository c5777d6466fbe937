import pytest

from tests.engine.bench import Bench


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def caller(bench):
    return bench.caller()
