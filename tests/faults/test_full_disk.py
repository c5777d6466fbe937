"""A disk is filled by limiting the size of the server's files: SQLite's writes then fail, as they do with no room."""

import asyncio
import sys

import pytest

from linda.limits import KIB
from linda_client import OutcomeUnknown, StoreError, aio, call
from tests.rig.http import Routes
from tests.rig.waiting import PATIENCE, background, blocked, until
from tests.rig.ways import WAYS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")

BALLAST = bytes(8 * KIB)
LIMITING = """
from resource import RLIMIT_FSIZE, getrlimit, setrlimit
setrlimit(RLIMIT_FSIZE, ({size}, getrlimit(RLIMIT_FSIZE)[1]))
"""


def limit_files(server, size):
    """None lifts the limit."""
    import resource

    _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (hard if size is None else size, hard))


def start_limited(server, site, size):
    """The server's own interpreter sets the limit as it starts, so that no write comes before it."""
    (site / "sitecustomize.py").write_text(LIMITING.format(size=size))
    server.start()
    (site / "sitecustomize.py").unlink()


def fill(ts):
    """Gives the number of tuples that were acknowledged."""
    for n in range(1000):
        try:
            ts.out("job", n, BALLAST)
        except StoreError:
            return n
    raise AssertionError("the disk never filled")


def numbers(ts):
    return [match[1] for match in ts.rd_many("job", int, bytes)]


@pytest.mark.parametrize("way", WAYS[:2], ids=str)
def test_what_was_acknowledged_is_kept_and_what_failed_is_absent(serve, path, connect, way):
    server = serve(store=path, env={"PYTHONPATH": str(path.parent)})
    ts = connect(server.url, way).space()
    limit_files(server, 300 * KIB)
    kept = fill(ts)
    assert kept > 20
    assert numbers(ts) == list(range(kept))
    server.kill()
    start_limited(server, path.parent, 300 * KIB)
    assert numbers(ts) == list(range(kept))
    with pytest.raises(StoreError, match="nothing was changed"):
        ts.out("job", -1, bytes(300 * KIB))
    assert Routes(server, "default").post("out", tuple=["x" * 300 * KIB]).problem[1] == "store_error"
    limit_files(server, None)
    ts.out("job", kept, b"")
    server.kill()
    server.start()
    assert numbers(ts) == list(range(kept + 1))
    assert ts.count(...) == kept + 1


async def test_writers_that_share_commits_are_each_told_the_truth(serve, path):
    server = serve(store=path)
    limit_files(server, 300 * KIB)

    async def write(ts, first):
        for n in range(first, first + 10_000):
            try:
                await ts.out("job", n, BALLAST[:500])
            except StoreError:
                return range(first, n)
        raise AssertionError("the disk never filled")

    async with aio.connect(server.url) as one, aio.connect(server.url, transport="http") as other:
        spaces = [one.space(), other.space()] * 8
        kept = await asyncio.gather(*(write(ts, 10_000 * number) for number, ts in enumerate(spaces)))
        found = await spaces[0].rd_many("job", int, bytes)
    assert sorted(match[1] for match in found) == [n for written in kept for n in written]


def test_a_take_that_cannot_be_stored_takes_nothing_and_waits_go_on(serve, path, connect):
    server = serve(store=path)
    ts, other = connect(server.url).space(), connect(server.url).space()
    ts.out("job")
    waiter = blocked(other, other.in_, "later")
    limit_files(server, 0)
    with pytest.raises(StoreError):
        ts.in_("job")
    assert ts.rd_many(...) == [("job",)]
    limit_files(server, None)
    ts.out("later")
    assert waiter.result(PATIENCE) == ("later",)


def test_a_claim_that_cannot_commit_is_given_back_once_there_is_room(serve, path, connect):
    server = serve(store=path)
    ts = connect(server.url).space()
    ts.out("job")
    with pytest.raises(StoreError), ts.claim("job") as claim:
        claim.space().out("done")
        limit_files(server, 0)
    assert ts.rd_many(..., state="any") == [("job",)]
    limit_files(server, None)
    until(lambda: ts.rd_many(...) == [("job",)])


def test_a_take_that_cannot_be_undone_yet_is_undone_once_there_is_room(serve, path, proxy_to, connect):
    server = serve(store=path)
    proxy, direct = proxy_to(server), connect(server.url).space()
    ts = connect(proxy.url, reconnect=0.3).space()
    ts.out("job")
    proxy.drop_replies()
    take = background(ts.in_, "job")
    until(lambda: direct.count("job") == 0)
    proxy.cut()
    assert isinstance(take.exception(PATIENCE), OutcomeUnknown)
    limit_files(server, len(server.stderr) + 2 * KIB)  # room for its log, and not for a page of the store
    proxy.mend()
    until(lambda: "cannot write to the store" in server.stderr)
    assert direct.count("job") == 0
    limit_files(server, None)
    assert direct.rd("job", timeout=PATIENCE)


def test_an_eval_whose_result_cannot_be_stored_is_finished_once_there_is_room(serve, path, connect):
    server = serve(store=path)
    ts = connect(server.url).space()
    limit_files(server, 300 * KIB)
    with ts.evaluators(1):
        handle = ts.eval(call("builtins:bytes", 400 * KIB))
        until(lambda: "cannot write to the store" in server.stderr)
        limit_files(server, None)
        assert handle.result(timeout=PATIENCE) == (bytes(400 * KIB),)
