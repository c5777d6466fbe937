"""Which function handles each request."""

from collections.abc import Callable
from functools import partial
from typing import Any

from linda.engine.ops import (
    admin,
    cancel,
    connection,
    dead_letters,
    evals,
    explain,
    groups,
    inspect,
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

_ALL: tuple[Callable[[State, Call, Any], Any], ...] = (
    *(connection.hello, connection.ping, connection.bye),
    cancel.cancel,
    *(write.out, write.collect, write.forget),
    *(read.read, read.count, read.wait_empty),
    *(take.take, take.claim),
    *(transactions.begin, transactions.check, transactions.commit, transactions.abort),
    dead_letters.revive,
    *(evals.eval, evals.eval_state, evals.eval_result, evals.eval_ends, evals.eval_watch),
    *(evals.eval_cancel, evals.eval_retry, evals.evals),
    *(work.work, work.progress, work.finish),
    *(schedules.schedule, schedules.schedules, schedules.unschedule),
    *(publish.publish, publish.reply, publish.answer, publish.advertise),
    publish.advertised,
    *(subscribe.subscribe, subscribe.update, subscribe.listen, subscribe.consumed),
    *(subscribe.redeliver, subscribe.unsubscribe, subscribe.subscriptions),
    *(groups.list_groups, groups.merge, groups.split),
    *(admin.configure, admin.drop, admin.release, admin.prepare),
    *(inspect.spaces, inspect.stats, inspect.survey, inspect.kinds),
    *(inspect.browse, inspect.waiters, inspect.holders, inspect.evaluators),
    explain.explain,
)
HANDLERS = {handler.__name__: handler for handler in _ALL}

AT_COMMIT: dict[str, Callable[[State, OpenTransaction, Any], Callable[[], None]]] = {
    "out": lambda *_: lambda: None,  # it stands for its `replace` alone, which a commit does before any write
    "eval": evals.at_commit,
    "publish": lambda state, tx, message: partial(publish.emit, state, tx.session, message),
}
"""For each request that a recovered transaction has kept: what its commit is to do."""
