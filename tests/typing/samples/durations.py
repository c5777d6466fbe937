"""Every duration may be a `timedelta`. The names come by a star."""
# ruff: noqa: F403, F405

from datetime import timedelta
from typing import assert_type

from linda_client import *


def durations(sink: Sink, time: timedelta) -> None:
    client = connect(reconnect=time, grace=time)
    assert_type(client, Client)
    ts = client.transaction(lease=time).space()
    ts.out("a", ttl=time, delay=time, once_for=time, timeout=time)
    ts.out_many([("a",)], ttl=time, delay=time, once_for=time, timeout=time)
    assert_type(ts.in_("a", formal("n", int), timeout=time), Match[str, int])
    ts.rd("a", timeout=time)
    ts.in_any(("a",), timeout=time)
    ts.rd_any(("a",), timeout=time)
    ts.in_many("a", timeout=time)
    ts.wait_empty("a", timeout=time)
    ts.claim("a", timeout=time, lease=time, backoff=time).release(time)
    ts.claims("a", timeout=time, lease=time, backoff=time)
    ts.hold("a", timeout=time, lease=time)
    ts.subscribe("a", within=time).next(time)
    ts.request("a", timeout=time)
    ts.submit(call(print), backoff=time, time_limit=time, delay=time, keep_for=time).result(time)
    ts.schedule("often", "a", every=time)
    sink.next("handler", time)
