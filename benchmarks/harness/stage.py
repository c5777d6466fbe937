"""What a contestant is given to prepare with."""

import asyncio
from collections.abc import Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Effort(NamedTuple):
    rounds: int
    seconds: float  # on the clock, for one contestant in one round
    quick: bool  # whether to shrink the work as well


FULL = Effort(rounds=7, seconds=0.3, quick=False)  # short rounds, so that a passing disturbance spoils few of them
QUICK = Effort(rounds=1, seconds=0.01, quick=True)


class Stage(ExitStack):
    """Owns one contestant's servers, clients, files and event loop, and ends them in reverse order."""

    def __init__(self, effort: Effort, parent: Path) -> None:
        super().__init__()
        self.effort = effort
        self._parent = parent

    def scene(self) -> "Stage":
        """A stage for what lasts only one round."""
        return Stage(self.effort, self._parent)

    def new_folder(self) -> Path:
        return Path(self.enter_context(TemporaryDirectory(prefix=".benchmark-", dir=self._parent)))

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run on this contestant's loop, which stands still between calls."""
        return self._runner.run(coroutine)

    def enter_async(self, context: AbstractAsyncContextManager[T]) -> T:
        stack = AsyncExitStack()
        entered = self.run(stack.enter_async_context(context))
        self.callback(lambda: self.run(stack.aclose()))
        return entered

    @cached_property
    def _runner(self) -> asyncio.Runner:
        return self.enter_context(new_runner())


def new_runner() -> asyncio.Runner:
    try:
        from uvloop import new_event_loop
    except ImportError:
        from asyncio import new_event_loop  # type: ignore[assignment]
    return asyncio.Runner(loop_factory=new_event_loop)
