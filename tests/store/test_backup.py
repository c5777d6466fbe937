import os
import threading

import pytest

from linda_client import Unavailable, connect, embedded
from tests.rig.programs import Process, require, unix_only
from tests.rig.waiting import background, until


def backup(path, copy, status=0):
    """Gives what the command wrote to standard error."""
    with Process(require("linda"), "backup", "--store", path, copy) as command:
        command.output(status)
        return command.stderr


def test_a_backup_while_serving_is_one_moment_of_the_store(serve, path):
    server, copy, done = serve(store=path), path.with_name("copy.db"), threading.Event()

    def write_pairs(ts):
        written = 0
        while not done.is_set():
            ts.out_many([("left", written), ("right", written)])
            written += 1
        return written

    with connect(server.url) as client:
        writer = background(write_pairs, client.space())
        before = until(lambda: client.space().count("left", int))
        backup(path, copy)
        done.set()
        assert writer.result() == client.space().count("left", int)
    assert [file.name for file in path.parent.glob("copy*")] == ["copy.db"]
    with embedded(store=str(copy)) as restored:
        tuples = restored.space().rd_many(...)
    assert len(tuples) >= 2 * before
    assert tuples == [(side, n) for n in range(len(tuples) // 2) for side in ("left", "right")]


def test_a_client_that_lives_through_a_restore_is_told(serve, path):
    server, copy = serve(store=path), path.with_name("copy.db")
    with connect(server.url) as client:
        ts = client.space()
        ts.out("early")
        backup(path, copy)
        ts.out("late")
        server.stop()
        copy.replace(path)
        server.start()
        with pytest.raises(Unavailable, match="another store"):
            ts.count(...)
        assert ts.rd_many(...) == [("early",)]


def test_a_backup_that_cannot_be_made_says_why_and_leaves_nothing(path):
    copy = path.with_name("copy.db")
    assert "there is no store" in backup(path, copy, status=2)
    with embedded(store=str(path)) as client:
        client.space().out("precious")
    assert "overwrites nothing" in backup(path, path, status=2)
    assert "folder does not exist" in backup(path, copy / "copy.db", status=2)
    path.write_bytes(path.read_bytes().replace(b"precious", b"previous"))
    assert f"{path} is damaged" in backup(path, copy, status=2)
    assert not list(path.parent.glob("copy*"))


@unix_only
def test_a_store_its_side_files_and_its_backup_are_private(serve, path):
    mask = os.umask(0)
    try:
        with connect(serve(store=path).url) as client:
            client.space().out("secret")
        backup(path, f"{path}.copy")
    finally:
        os.umask(mask)
    modes = {
        file.name.removeprefix(path.name): file.stat().st_mode & 0o777 for file in path.parent.glob(f"{path.name}*")
    }
    assert modes.keys() >= {"", "-wal", ".lock", ".copy"}
    assert set(modes.values()) == {0o600}
