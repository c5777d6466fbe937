"""Clients and spaces in other processes, by pickle and by fork."""

import multiprocessing
import os
import pickle
import signal
import time

import pytest

from linda_client import connect, formal, pattern
from tests.rig.programs import unix_only
from tests.rig.waiting import until


def test_a_pickled_client_or_space_is_a_new_client(server, name, transport):
    with connect(server.url, transport=transport) as client:
        pickled = pickle.dumps(client), pickle.dumps(client.space(name))
        with pickle.loads(pickled[0]) as copy:
            copy.space(name).out("a")
        assert client.space(name).count("a") == 1
    assert pickle.loads(pickled[1]).inp("a") == ("a",)


def test_a_pattern_needs_no_state_that_a_released_clients_pickle_lacks():
    assert vars(pattern("left(?a), right(b)", b=2)).keys() == {"text", "parts", "params", "classes"}


def test_a_pickled_match_keeps_its_bindings_and_meta(ts):
    ts.out("a", 1)
    match = ts.rd("a", formal("n"))
    copy = pickle.loads(pickle.dumps(match))
    assert (copy, copy.n, copy.meta) == (("a", 1), 1, match.meta)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_pools_and_evaluators_work_under_each_start_method(server, name, script, method):
    source = """
        import multiprocessing, sys
        from linda_client import call, connect

        def square(n):
            return n * n

        def put(ts, n):
            return ts.out("pooled", n)

        if __name__ == "__main__":
            url, name, method = sys.argv[1:]
            multiprocessing.set_start_method(method)
            with connect(url) as client, connect(url, transport="http") as plain:
                ts = client.space(name)
                with ts.evaluators(1):
                    print(*ts.eval(call(square, 7), lambda: square(8)).result(timeout=20))
                with multiprocessing.Pool(1) as pool:
                    pool.starmap(put, [(ts, 1), (plain.space(name), 2)])
                print(*sorted(n for _, n in ts.in_many("pooled", int)))
    """
    assert script(source, server.url, name, method).output() == ["49 64", "1 2"]


@unix_only
def test_parent_and_forked_child_use_one_client_side_by_side(server, name, transport, script):
    source = """
        import os, sys, threading
        from linda_client import connect

        url, name, transport = sys.argv[1:]
        with connect(url, transport=transport) as client:
            ts = client.space(name)
            waiting = threading.Thread(target=lambda: print(*ts.in_("last")))
            waiting.start()
            while not ts.stats()["waiters"]:
                pass
            child = os.fork()
            for n in range(50):
                ts.out(os.getpid(), n)
                assert ts.in_(os.getpid(), int) == (os.getpid(), n)
            if not child:
                client.close()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            ts.out("last")
            waiting.join()
    """
    assert script(source, server.url, name, transport).output() == ["last"]


@unix_only
def test_a_forked_child_does_not_keep_its_parents_connection_open(server, name, transport, script):
    source = """
        import os, sys, threading
        from linda_client import connect

        url, name, transport = sys.argv[1:]
        ts = connect(url, transport=transport, grace=0.1).space(name)
        threading.Thread(target=ts.in_, args=["never"]).start()
        while not ts.stats()["waiters"]:
            pass
        if not os.fork():
            print(os.getpid(), flush=True)
            sys.stdin.read()
            os._exit(0)
    """
    parent = script(source, server.url, name, transport)
    child = int(parent.line())
    time.sleep(0.2)  # over plain HTTP a death shows only while a request is open, and the next takes a moment
    parent.kill()
    with connect(server.url) as client:
        until(lambda: client.space(name).stats()["waiters"] == 0)
    os.kill(child, signal.SIGKILL)  # raises if the child had not outlived its parent


def test_a_script_that_never_closes_its_client_ends_quietly_and_loads_nothing_heavy(server, name, transport, script):
    source = """
        import sys
        from linda_client import connect

        url, name, transport = sys.argv[1:]
        print(connect(url, transport=transport).space(name).out("a"))
        print(*(heavy for heavy in ("aiohttp", "numpy", "cloudpickle") if heavy in sys.modules))
    """
    forgetful = script(source, server.url, name, transport)
    assert forgetful.output() == ["True", ""]
    assert forgetful.stderr == ""


@unix_only
@pytest.mark.parametrize("first", ["call", "transaction", "claims", "connect", "close", "exit"])
def test_a_fork_that_skips_the_hooks_is_noticed(server, name, script, first):
    source = """
        import os, sys, threading
        os.register_at_fork = lambda **hooks: None
        from linda_client import connect

        url, name, first = sys.argv[1:]
        client = connect(url)
        ts = client.space(name)
        ts.out("parent", ephemeral=True)
        ts.out("job")
        if not (child := os.fork()):
            if first == "call":
                ts.out("child")
            elif first == "transaction":
                with client.transaction() as tx:
                    tx.space(name).out("child")
            elif first == "claims":
                with next(loop := ts.claims("job")) as claim:
                    claim.space(name).out("child")
            elif first == "connect":
                own = connect(url)
                connection = own._current
                own.space(name).out("child")
                assert own._current is connection
            elif first == "close":
                client.close()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        print(ts.count("parent"), [match.meta.source.endswith(f":{child}") for match in ts.rd_many("child")])
    """
    assert script(source, server.url, name, first).output() == ["1 []" if first in ("close", "exit") else "1 [True]"]


@unix_only
def test_a_forked_child_leaves_its_parents_evaluators_running(server, name, script):
    source = """
        import os, sys
        from linda_client import call, connect

        ts = connect(sys.argv[1]).space(sys.argv[2])
        with ts.evaluators(1):
            before = ts.eval(call(os.getpid)).result()
            if not (child := os.fork()):
                sys.exit()
            os.waitpid(child, 0)
            print(ts.eval(call(os.getpid)).result() == before)
    """
    assert script(source, server.url, name).output() == ["True"]


def test_a_script_ends_quietly_while_its_daemon_threads_use_the_client(server, name, transport, script):
    source = """
        import atexit, sys, threading

        threads = []
        atexit.register(lambda: [thread.join() for thread in threads])  # it runs after the client's own
        from linda_client import connect

        url, name, transport = sys.argv[1:]
        client = connect(url, transport=transport)
        ts = client.space(name)

        def work():
            for claim in ts.claims("job"):
                with claim:
                    ts.in_("never")

        def spin():
            while True:
                with client.transaction():
                    ts.count("never")

        ts.out("job")
        ts.subscribe("event", callback=lambda event: ts.in_("never"))
        ts.publish("event")
        for target in (lambda: ts.in_("never"), work, spin):
            threads.append(threading.Thread(target=target, daemon=True))
            threads[-1].start()
        while ts.stats()["waiters"] < 3:
            pass
    """
    program = script(source, server.url, name, transport)
    assert (program.output(), program.stderr) == ([], "")
