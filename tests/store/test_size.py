"""The file follows what is live."""

import pytest

from linda.limits import KIB, MIB
from linda_client import connect
from tests.rig.waiting import until

BALLAST = bytes(20 * KIB)


def size(path):
    return sum(file.stat().st_size for file in path.parent.iterdir())


@pytest.fixture
def ts(serve, path):
    with connect(serve(store=path).url) as client:
        yield client.space()


def test_steady_traffic_does_not_grow_the_files(ts, path):
    largest = 0
    for batch in range(100):  # 40 MiB in all, and as much again in outcomes
        ts.out_many(("job", batch, BALLAST) for _ in range(20))
        assert len(ts.in_many("job", batch, bytes)) == 20
        largest = max(largest, size(path))
    assert largest < 16 * MIB
    until(lambda: path.stat().st_size < 100 * KIB)


@pytest.mark.parametrize("ending", ["take", "drop", "expire"])
def test_the_files_shrink_once_the_tuples_are_gone_with_no_further_request(ts, path, ending):
    ts.out_many((("job", BALLAST) for _ in range(1000)), ttl=1.5 if ending == "expire" else None)
    assert size(path) > 1000 * len(BALLAST)
    if ending == "take":
        assert len(ts.in_many("job", bytes)) == 1000
    elif ending == "drop":
        ts.drop()
    until(lambda: path.stat().st_size < 100 * KIB and size(path) < 6 * MIB)
