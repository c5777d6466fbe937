"""Running subscriptions' callbacks: on threads for the sync client, as tasks for the asyncio one."""

import threading
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from linda_client._callbacks.lanes import Lanes, Turn
from linda_client._failures import as_exception, is_failure
from linda_client._protocol.inbox import Delivery, Feed, Inbox

if TYPE_CHECKING:
    import asyncio


current_turn: ContextVar[tuple["Callbacks", Turn] | None] = ContextVar("linda_turn", default=None)

_MOST_RUNNING = 256  # callbacks side by side, not counting those that wait in a Linda call
_IDLE_THREAD = 5.0


Run: TypeAlias = tuple[Callable[[Any], Any], object, Delivery | None]
"""A callback, the event or `Overflow` that it is to be given, and the delivery that this came from."""


class Subscriber(Protocol):
    """What a worker needs of a subscription that has a callback."""

    def begin_callback(self) -> Run | None: ...
    def end_callback(self, delivery: Delivery | None, answer: Any, error: BaseException | None) -> None: ...
    def is_closed(self) -> bool: ...


class Callbacks:
    """Keeps as many workers as there are lanes with something to run."""

    def __init__(self, inbox: Inbox) -> None:
        self.lanes = Lanes()
        self.subscriptions: dict[Feed, Subscriber] = {}
        self._lock = inbox.lock
        inbox.regrouped = self.lanes.join
        self._workers = self._idle = self._outside = 0

    def serve(self, feed: Feed, consumer: Subscriber) -> None:
        with self._lock:
            self.subscriptions[feed] = consumer
            feed.arrived = self._arrived
            for _ in range(len(feed)):
                self._arrived(feed)

    def step_out(self, turn: Turn) -> None:
        with self._lock:
            self._outside += 1
            self.lanes.step_out(turn)
            self._start_workers()

    def step_in(self, turn: Turn, admit: Callable[[], None]) -> None:
        with self._lock:
            self._outside -= 1
            self.lanes.step_in(turn, admit)

    def _arrived(self, feed: Feed) -> None:
        if self.lanes.add(feed):
            self._start_workers()

    def _start_workers(self) -> None:
        while len(self.lanes.ready) > self._idle and self._workers - self._outside < _MOST_RUNNING:
            self._idle += 1  # one more is on its way to ask for a turn
            self._workers += 1
            self._start()

    def _next(self, turn: Turn | None) -> tuple[Turn, Subscriber] | None:
        """End a worker's turn, if it had one, and give it the next. Without one, the worker is counted out."""
        with self._lock:
            if turn is None:
                self._idle -= 1
            while turn := self.lanes.next(turn):
                if consumer := self.subscriptions.get(turn.feed):
                    current_turn.set((self, turn))
                    return turn, consumer
            self._workers -= 1
            return None

    def _start(self) -> None:
        raise NotImplementedError


class ThreadCallbacks(Callbacks):
    def __init__(self, inbox: Inbox) -> None:
        super().__init__(inbox)
        self._resting: list[threading.Lock] = []

    def _start(self) -> None:
        if self._resting:
            self._resting.pop().release()
        else:
            threading.Thread(target=self._work, name="linda-callback", daemon=True).start()

    def _work(self) -> None:
        self._take_turns()
        while self._rest():
            self._take_turns()

    def _take_turns(self) -> None:
        turn = None
        while job := self._next(turn):
            turn, consumer = job
            if run := consumer.begin_callback():
                callback, event, delivery = run
                try:
                    answer = callback(event)
                    consumer.end_callback(delivery, None if answer is None else require_sync(answer), None)
                except BaseException as error:  # no signal comes to this thread, so the callback itself has failed
                    if not (isinstance(error, SystemExit) and consumer.is_closed()):
                        consumer.end_callback(delivery, None, as_exception(error))

    def _rest(self) -> bool:
        """Starting a thread costs far more than waking one, so it stays a while. Returns whether it was wanted."""
        wanted = threading.Lock()
        wanted.acquire()
        with self._lock:
            self._resting.append(wanted)
        wanted.acquire(timeout=_IDLE_THREAD)
        with self._lock:
            if wanted in self._resting:
                self._resting.remove(wanted)
                return False
            return True


def require_sync(result: Any) -> Any:
    if hasattr(result, "__await__"):
        getattr(result, "close", lambda: None)()
        raise TypeError("an async callback needs the asyncio client, linda_client.aio")
    return result


class TaskCallbacks(Callbacks):
    def __init__(self, inbox: Inbox) -> None:
        super().__init__(inbox)
        self.tasks: set[asyncio.Task[None]] = set()

    def _start(self) -> None:
        import asyncio

        task = asyncio.get_running_loop().create_task(self._work(), name="linda-callback", context=Context())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _work(self) -> None:
        import asyncio

        turn, streak = None, 0
        while job := self._next(turn):
            turn, consumer = job
            if run := consumer.begin_callback():
                callback, event, delivery = run
                try:
                    answer = callback(event)
                    consumer.end_callback(delivery, await answer if hasattr(answer, "__await__") else answer, None)
                except BaseException as error:
                    if not is_failure(error) or ((task := asyncio.current_task()) and task.cancelling()):
                        raise
                    consumer.end_callback(delivery, None, as_exception(error))
                    if isinstance(error, SystemExit):
                        raise
            if (streak := streak + 1) % 100 == 0:
                await asyncio.sleep(0)  # callbacks that never wait must not starve the loop
