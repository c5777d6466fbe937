"""Asking the engine on behalf of a page, at a cost that does not grow with the number of pages or of spaces.

A page asks again every second or two. An answer that was costly to make is therefore kept for thirty times as long as
it took, and given to all who ask the same with the same token. So one question uses about 3% of the server's time.
"""

import asyncio
from dataclasses import dataclass, field
from hashlib import sha256
from time import monotonic, thread_time
from typing import Any, TypeAlias

from aiohttp import web

from linda.engine.state.access import Grant
from linda.errors import InvalidRequest
from linda.server.context import GRANT, HUB, read_body
from linda.server.transports.local import LocalSession
from linda.wire import json

Args: TypeAlias = dict[str, Any]

_CHEAP = 0.02  # seconds of work, for an answer that is not worth keeping
_KEPT_TIMES, _LONGEST = 30, 30.0
_MOST_KEPT = 64


@dataclass
class _Kept:
    making: asyncio.Lock = field(default_factory=asyncio.Lock)
    answer: Any = None
    until: float = 0.0


class Answers:
    """The costly answers that one server has lately given."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Grant, str, bytes], _Kept] = {}  # the least lately wanted comes first

    async def look(self, request: web.Request, op: str, args: Args) -> Any:
        """Make a request that changes nothing. The caller must not change the answer either."""
        key = request[GRANT], op, sha256(json.dumps(args).encode()).digest()
        kept = self._kept[key] = self._kept.pop(key, _Kept())
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        async with kept.making:
            if monotonic() < kept.until:
                return kept.answer
            began = thread_time()
            answer = await LocalSession(request).ask(op, args)
            if (cost := thread_time() - began) > _CHEAP:
                kept.answer, kept.until = answer, monotonic() + min(cost * _KEPT_TIMES, _LONGEST)
            return answer

    async def change(self, request: web.Request, op: str, args: Args) -> Any:
        """Make a request for an operator, who must see its effect at once."""
        answer = await LocalSession(request).ask(op, args)
        self._kept.clear()
        return answer


async def arguments(request: web.Request) -> Args:
    """The body of a page's request."""
    args = json.loads(await read_body(request), request.app[HUB].limits)
    if type(args) is not dict:
        raise InvalidRequest("the body is a JSON object")
    return args
