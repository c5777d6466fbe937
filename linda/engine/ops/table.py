"""Which function handles each request."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

from linda.engine.ops import (
    admin,
    cancel,
    connection,
    dead_letters,
    evals,
    explain,
    groups,
    inspect,
    overview,
    publish,
    read,
    schedules,
    subscribe,
    take,
    transactions,
    work,
    write,
)
from linda.engine.state.model import Call, OpenTransaction
from linda.engine.state.state import State

_Handler: TypeAlias = Callable[[State, Call, Any], Any]


def _alone(handler: _Handler) -> _Handler:
    """For a handler that looks through what all spaces share, or a large sample, without a pause: one is a step."""

    @wraps(handler)
    def handle(state: State, call: Call, message: Any) -> Any:
        try:
            return handler(state, call, message)
        finally:
            state.steps.left = min(state.steps.left, -1)

    return handle


_ALL: tuple[_Handler, ...] = (
    *(connection.hello, connection.ping, connection.bye),
    cancel.cancel,
    *(write.out, write.collect, write.forget),
    *(read.read, read.count, read.wait_empty),
    *(take.take, take.clear, take.claim),
    *(transactions.begin, transactions.check, transactions.commit, transactions.abort),
    *(dead_letters.retry, dead_letters.revive),
    *(evals.eval, evals.eval_state, evals.eval_result, evals.eval_ends, evals.eval_watch),
    *(evals.eval_cancel, evals.eval_retry, evals.evals),
    *(work.work, work.progress, work.finish),
    *(schedules.schedule, schedules.schedules, schedules.unschedule),
    *(publish.publish, publish.reply, publish.answer, publish.advertise),
    _alone(publish.advertised),
    *(subscribe.subscribe, subscribe.update, subscribe.listen, subscribe.consumed),
    *(subscribe.redeliver, subscribe.unsubscribe, subscribe.subscriptions),
    *(_alone(groups.list_groups), _alone(groups.merge), _alone(groups.split)),
    *(admin.configure, admin.drop, _alone(admin.release), admin.prepare),
    *(inspect.stats, inspect.survey, _alone(inspect.causes)),
    *(_alone(overview.overview), _alone(overview.attention)),
    *(_alone(inspect.spaces), _alone(inspect.kinds), _alone(inspect.browse)),
    *(_alone(inspect.waiters), _alone(inspect.holders), _alone(inspect.deadlocks), _alone(inspect.evaluators)),
    _alone(explain.explain),
)
HANDLERS = {handler.__name__: handler for handler in _ALL}

AT_COMMIT: dict[str, Callable[[State, OpenTransaction, Any], Callable[[], None]]] = {
    "out": lambda *_: lambda: None,  # it stands for its `replace` alone, which a commit does before any write
    "eval": evals.at_commit,
    "publish": lambda state, tx, message: partial(publish.emit, state, tx.session, message),
}
"""For each request that a recovered transaction has kept: what its commit is to do."""
