"""Freeing the results of evals that have been delivered, when the server is short of memory.

A result has been delivered once its tuple is taken, or a handle has read it. Those go first, oldest first, and their
evals stay. Only if that is not enough do the evals whose results are freed go too, unless they have a `once` key.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from linda import effort
from linda.engine.state.computation import Computation
from linda.engine.state.spaces import Spaces
from linda.match.row import Row
from linda.space.context import Context
from linda.space.steps import Busy


class Results:
    """Knows which results could be freed. Without a limit on memory it keeps track of none."""

    def __init__(self, context: Context, spaces: Spaces, save: Callable[[Computation, bool], None]) -> None:
        self._memory, self._steps, self._spaces, self._save = context.memory, context.steps, spaces, save
        self._untaken: dict[int, Computation] = {}  # by the seq of the finished tuple
        self._delivered: OrderedDict[Computation, None] = OrderedDict()
        self._freed: OrderedDict[Computation, None] = OrderedDict()

    def add(self, run: Computation) -> None:
        """Note an eval that is done."""
        if self._memory.limit is None:
            return
        space = self._spaces.get(run.space)
        if run.result == "kept" and not run.terms.bare:
            if space and space.locate(run.seq):
                self._untaken[run.seq], space.on_take = run, self._note_take
            else:
                run.result = "delivered"
        self.offer(run)

    def deliver(self, run: Computation) -> None:
        """Note that somebody has had a result."""
        if run.result == "kept" and self._memory.limit is not None and not run.terms.holder:
            run.result = "delivered"
            self._untaken.pop(run.seq, None)
            self.offer(run)
            if run.terms.bare:  # of a tuple, a restart can see that it is gone
                self._save(run, False)

    def offer(self, run: Computation) -> None:
        """Note that a result may be freed, if it has been delivered."""
        if run.result == "delivered":
            self._delivered[run] = None
        elif run.result == "freed" and run.terms.once is None and self._memory.limit is not None:
            self._freed[run] = None

    def free(self, run: Computation) -> None:
        """Free a result, unless an eval or a transaction still needs it."""
        self._delivered.pop(run, None)
        if run.state == "done" and run.result != "freed" and not (run.pins or run.awaited_by):
            self._untaken.pop(run.seq, None)
            run.fields, run.progress, run.result = [], None, "freed"
            self._save(run, False)
            self.offer(run)

    def discard(self, run: Computation) -> None:
        """Note that an eval is no longer kept."""
        self._untaken.pop(run.seq, None)
        self._delivered.pop(run, None)
        self._freed.pop(run, None)

    def reclaim(self, remove: Callable[[Computation], None], down_to: float) -> None:
        """Free what can be freed, until no more than so many bytes are in use."""
        for runs, free in ((self._delivered, self.free), (self._freed, remove)):
            locked = []
            while runs and self._memory.used > down_to:
                run, _ = runs.popitem(last=False)
                try:
                    self._steps.claim(run.space)
                except Busy:
                    locked.append(run)
                else:
                    if not (run.pins or run.awaited_by):
                        free(run)
                effort.spend(20)
            runs.update((run, None) for run in locked if run.counted_as)  # a pause may have seen the last of it

    def _note_take(self, rows: Sequence[Row]) -> None:
        for run in filter(None, (self._untaken.get(row[0]) for row in rows)):
            self.deliver(run)
