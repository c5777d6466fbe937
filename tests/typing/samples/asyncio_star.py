"""The asyncio client's names come by a star too."""
# ruff: noqa: F403, F405

from datetime import timedelta
from typing import assert_type

from linda_client.aio import *


async def names(time: timedelta) -> None:
    async with connect(reconnect=time, grace=time) as client:
        assert_type(client, Client)
        ts = client.transaction(lease=time).space()
        assert_type(await ts.in_("a", formal("n", int), timeout=time), Match[str, int])
