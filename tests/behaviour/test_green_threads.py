"""The sync client under eventlet's monkey-patching."""

import pytest

from tests.rig.proxy import Proxy


@pytest.mark.slow
@pytest.mark.parametrize("early", ["", "linda_client"], ids=["patched first", "imported first"])
def test_a_client_waits_reconnects_and_closes_quietly(server, name, transport, script, early):
    source = """
        import importlib, sys, warnings

        url, name, transport, early = sys.argv[1:]
        if early:
            importlib.import_module(early)
        with warnings.catch_warnings(action="ignore"):
            import eventlet
        eventlet.monkey_patch()
        from linda_client import Unavailable, connect

        def wait(label):
            try:
                return ts.in_(label)[0]
            except Unavailable as error:
                return error

        client = connect(url, transport=transport)
        ts = client.space(name)
        waits = [eventlet.spawn(wait, label) for label in ("a", "never")]
        while ts.stats()["waiters"] < 2:
            eventlet.sleep(0.01)
        print("waiting", flush=True)
        input()
        ts.out("a")
        print(waits[0].wait())
        while not client._connection._reader:
            eventlet.sleep(0.01)
        client._connection._drop(client._connection._transport)  # as the keeper does to a connection that is silent
        ts.count("a")
        client.close()
        print(waits[1].wait())
    """
    with Proxy(server) as proxy:
        green = script(source, proxy.url, name, transport, early)
        assert green.line() == "waiting"
        proxy.cut()
        green.tell()
        assert green.output() == ["a", "the client was closed"]
    assert "Traceback" not in green.stderr
