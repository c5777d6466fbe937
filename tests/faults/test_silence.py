"""A host that falls silent is gone, and a busy one is not, whatever the server has to send them.

The server runs in this process, where a minute's silence can be made shorter.
"""

import sys

import pytest

from linda.wire import protocol
from linda_client import embedded
from tests.rig.waiting import PATIENCE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux to make a socket deaf")

SILENCE = 6  # the least for which keep-alive probes are a whole second apart
EVENTS = {"nothing to send": 0, "a little to send": 1, "more to send than sockets hold": 500}

HOLDER = """
    import ctypes, socket, struct, sys
    from linda_client import connect

    def drop_all_that_comes(sock):
        program = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))  # BPF: return 0
        sock.setsockopt(socket.SOL_SOCKET, 26, struct.pack("HP", 1, ctypes.addressof(program)))  # SO_ATTACH_FILTER

    url, seconds, condition = sys.argv[1:]
    with connect(url, grace=0) as client:
        ts, sock = client.space(), client._connection._transport._socket
        sub = ts.subscribe("news", bytes)
        with ts.claim("job") as claim:
            sys.setswitchinterval(1000)
            if condition == "silent":
                drop_all_that_comes(sock)
            ctypes.PyDLL(None).write(1, b"holding\\n", 8)
            ctypes.PyDLL(None).sleep(int(seconds))
            if condition == "patchy":
                drop_all_that_comes(sock)
                ctypes.PyDLL(None).sleep(3)
                sock.setsockopt(socket.SOL_SOCKET, 27, 0)  # SO_DETACH_FILTER
                ctypes.PyDLL(None).sleep(3)
            claim.space().out("done")
"""


@pytest.fixture(params=EVENTS.values(), ids=list(EVENTS))
def hold(request, monkeypatch, script):
    monkeypatch.setattr(protocol, "SILENCE", SILENCE)

    def hold(seconds, condition):
        ts.out("job")
        assert script(HOLDER, client.url, seconds, condition).line() == "holding"
        ts.publish_many([("news", bytes(20_000))] * request.param)
        return ts

    with embedded() as client:
        ts = client.space()
        yield hold


def test_a_busy_client_keeps_its_claim(hold):
    ts = hold(SILENCE + 3, "busy")
    assert ts.in_any(("done",), ("job",), timeout=PATIENCE) == ("done",)


@pytest.mark.parametrize("hold", [500], indirect=True)
def test_a_busy_client_keeps_its_claim_though_some_probes_of_its_full_buffers_are_lost(hold):
    ts = hold(SILENCE - 1, "patchy")
    assert ts.in_any(("done",), ("job",), timeout=PATIENCE) == ("done",)


def test_a_silent_host_loses_its_claim(hold):
    with hold(3600, "silent").claim("job", timeout=PATIENCE) as claim:
        assert claim.attempt == 2
