"""The parts of the engine's state, put together. Each part is given only those that it needs."""

from collections.abc import Callable
from functools import partial

from linda.engine.state.deadlocks import Deadlocks
from linda.engine.state.departures import Departures
from linda.engine.state.ephemeral import Ephemeral
from linda.engine.state.evals import Evals
from linda.engine.state.groups import Groups
from linda.engine.state.jobs import Jobs
from linda.engine.state.model import Call, Outbox, Sessions
from linda.engine.state.outcomes import Outcomes
from linda.engine.state.placement import Placement
from linda.engine.state.schedules import Schedules
from linda.engine.state.spaces import Spaces
from linda.engine.state.subscribers import Subscribers
from linda.engine.state.waiters import Waiters
from linda.events.router import Router
from linda.match.template.classes import Classes
from linda.space.context import Context
from linda.wire.rights import Right


class State:
    """What a handler is given."""

    def __init__(self, context: Context, placement: Placement, outbox: Outbox, retry: Callable[[Call], None]) -> None:
        self.context, self.clock, self.memory, self.limits = context, context.clock, context.memory, context.limits
        self.steps, self.placement, self.outbox = context.steps, placement, outbox
        self.sessions = Sessions(context)
        self.spaces = Spaces(context, placement)
        self.groups = Groups(context, lambda moved: self.subscribers.regroup(moved))
        self.router = Router(context)
        self.waiters = Waiters(context, self.spaces, self.router, outbox, retry)
        self.deadlocks = Deadlocks(context, self.spaces, outbox)
        self.outcomes = Outcomes(context, self.sessions)
        self.ephemeral = Ephemeral(context, self.spaces, self.sessions)
        self.jobs = Jobs(context, self.spaces, self.waiters, outbox)
        self.evals = Evals(context, self.spaces, self.jobs, self.waiters)
        self.memory.reclaim = partial(self.evals.results.reclaim, self.evals.remove)
        self.schedules = Schedules(context)
        self.subscribers: Subscribers = Subscribers(
            context, self.router, self.sessions, self.spaces, self.groups, self.waiters, outbox
        )
        self.departures = Departures(
            context, self.groups, self.spaces, self.sessions, self.outcomes, self.evals, self.subscribers
        )
        self.steps.group_of, self.steps.notify = self.groups.name_of, self.waiters.notify

    def reach(self, call: Call, right: Right, space: str) -> Classes:
        """Check that a request may use a space beside its own. Returns the event classes there."""
        call.session.grant.require(right, space)
        self.placement.require([space])
        self.steps.claim(space)
        return self.spaces.classes(space)
