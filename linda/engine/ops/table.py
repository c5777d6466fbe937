"""Which function handles each request."""

from collections.abc import Callable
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
    subscribe,
    take,
    transactions,
    write,
)
from linda.engine.state.model import Call, Session
from linda.engine.state.state import State

HANDLERS: dict[str, Callable[[State, Call, Any], Any]] = {
    "hello": connection.hello,
    "ping": connection.ping,
    "bye": connection.bye,
    "cancel": cancel.cancel,
    "out": write.out,
    "collect": write.collect,
    "forget": write.forget,
    "read": read.read,
    "count": read.count,
    "wait_empty": read.wait_empty,
    "take": take.take,
    "claim": take.claim,
    "begin": transactions.begin,
    "check": transactions.check,
    "commit": transactions.commit,
    "abort": transactions.abort,
    "revive": dead_letters.revive,
    "eval": evals.eval,
    "eval_state": evals.eval_state,
    "eval_result": evals.eval_result,
    "eval_cancel": evals.eval_cancel,
    "work": evals.work,
    "finish": evals.finish,
    "publish": publish.publish,
    "reply": publish.reply,
    "answer": publish.answer,
    "advertise": publish.advertise,
    "advertised": publish.advertised,
    "subscribe": subscribe.subscribe,
    "update": subscribe.update,
    "listen": subscribe.listen,
    "consumed": subscribe.consumed,
    "redeliver": subscribe.redeliver,
    "unsubscribe": subscribe.unsubscribe,
    "subscriptions": subscribe.subscriptions,
    "list_groups": groups.list_groups,
    "merge": groups.merge,
    "split": groups.split,
    "configure": admin.configure,
    "drop": admin.drop,
    "release": admin.release,
    "prepare": admin.prepare,
    "spaces": inspect.spaces,
    "stats": inspect.stats,
    "survey": inspect.survey,
    "kinds": inspect.kinds,
    "browse": inspect.browse,
    "waiters": inspect.waiters,
    "holders": inspect.holders,
    "evaluators": inspect.evaluators,
    "explain": explain.explain,
}

AT_COMMIT: dict[str, Callable[[State, Session, Any], None]] = {
    "out": write.replaced_already,
    "eval": evals.start,
    "publish": publish.emit,
}
"""What to do with a request that a recovered transaction has kept for its commit."""
