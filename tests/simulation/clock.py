"""Simulated time, and tasks that run in it. Nothing here reads a real clock, so a seed decides the whole run."""

from contextvars import Context
from heapq import heappop, heappush
from itertools import count


class Clock:
    def __init__(self):
        self.now = 1000.0
        self._agenda = []
        self._order = count()

    def at(self, when, action, *args):
        """Actions set for one moment happen in the order in which they were set."""
        heappush(self._agenda, (max(when, self.now), next(self._order), action, args))

    def after(self, seconds, action, *args):
        self.at(self.now + seconds, action, *args)

    def run(self, seconds, until=lambda: False):
        """Let that many seconds pass, or fewer if the condition comes true. Returns whether it did."""
        end = self.now + seconds
        while not until():
            if not self._agenda or self._agenda[0][0] > end:
                self.now = end
                return False
            self.now, _, action, args = heappop(self._agenda)
            action(*args)
        return True


class Pause:
    """`await Pause(arrange)` suspends a task, and gives `arrange` the function that resumes it."""

    def __init__(self, arrange):
        self.arrange = arrange

    def __await__(self):
        yield self


class Task:
    def __init__(self, name, coroutine):
        self.name = name
        self.done = False
        self._coroutine = coroutine
        self._context = Context()
        self._pause = None

    def start(self):
        self._step(self._coroutine.send, None)

    def interrupt(self, error):
        if not self.done:
            self._step(self._coroutine.throw, error)

    def _step(self, proceed, value):
        self._pause, self.done = None, True
        try:
            pause = self._context.run(proceed, value)
        except StopIteration:
            return
        self._pause, self.done = pause, False
        pause.arrange(lambda: self._pause is pause and self._step(self._coroutine.send, None))
