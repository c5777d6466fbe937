"""The facts about each operation of the protocol, for the server and the Python client alike.

`messages/` has their arguments. Those are apart because they are slow to import, and a client does not need them.
"""

from typing import NamedTuple

from linda.wire.rights import Right

NONE, READ, WRITE, ADMIN = Right


class Operation(NamedTuple):
    right: Right
    """What a token needs on the request's `space`."""
    remembered: bool = False
    """Running it twice could differ from running it once, so the server keeps its outcome until it is acknowledged."""
    waits: bool = False
    """It waits for something to happen, and its result is null at the timeout."""
    revocable: bool = False
    """It takes tuples, which a `cancel` gives back."""
    gives_back: bool = False
    """It returns tuples, and nobody would ask again if it failed. So a store that fails only delays it."""
    sealable: bool = False
    """Its arguments may come as one byte string, which the server then parses only once."""
    local: bool = False
    """Unless it names a space, it concerns one connection, and means nothing to another node."""


OPERATIONS = {
    "hello": Operation(NONE),
    "ping": Operation(NONE, local=True),
    "bye": Operation(NONE, local=True),
    "cancel": Operation(NONE, local=True, gives_back=True),
    "out": Operation(WRITE, remembered=True),
    "collect": Operation(READ, remembered=True),
    "forget": Operation(WRITE, remembered=True),
    "read": Operation(READ, waits=True, sealable=True),
    "count": Operation(READ, sealable=True),
    "wait_empty": Operation(READ, waits=True),
    "take": Operation(WRITE, remembered=True, waits=True, revocable=True, sealable=True),
    "claim": Operation(WRITE, remembered=True, waits=True, revocable=True, sealable=True),
    "begin": Operation(NONE, remembered=True),
    "check": Operation(NONE),
    "commit": Operation(NONE, remembered=True),
    "abort": Operation(NONE, remembered=True, gives_back=True),
    "clear": Operation(WRITE, remembered=True),
    "retry": Operation(WRITE, remembered=True),
    "revive": Operation(WRITE, remembered=True),
    "eval": Operation(WRITE, remembered=True),
    "eval_state": Operation(READ),
    "eval_result": Operation(READ, waits=True),
    "eval_ends": Operation(READ, waits=True),
    "eval_watch": Operation(READ, waits=True),
    "eval_cancel": Operation(WRITE, remembered=True),
    "eval_retry": Operation(WRITE, remembered=True),
    "evals": Operation(READ),
    "work": Operation(NONE, remembered=True, waits=True, revocable=True, sealable=True),
    "progress": Operation(NONE),
    "finish": Operation(NONE, remembered=True),
    "schedule": Operation(WRITE, remembered=True),
    "schedules": Operation(READ),
    "unschedule": Operation(WRITE, remembered=True),
    "publish": Operation(WRITE, remembered=True),
    "reply": Operation(WRITE, remembered=True),
    "answer": Operation(WRITE, remembered=True, waits=True),
    "advertise": Operation(WRITE, remembered=True),
    "advertised": Operation(READ),
    "subscribe": Operation(READ),
    "update": Operation(NONE),
    "listen": Operation(NONE, waits=True),
    "consumed": Operation(NONE, local=True),
    "redeliver": Operation(NONE, remembered=True),
    "unsubscribe": Operation(NONE, remembered=True),
    "subscriptions": Operation(READ),
    "list_groups": Operation(NONE),
    "merge": Operation(NONE),
    "split": Operation(NONE, remembered=True),
    "configure": Operation(ADMIN, remembered=True),
    "drop": Operation(ADMIN, remembered=True),
    "release": Operation(ADMIN, remembered=True),
    "prepare": Operation(ADMIN),
    "spaces": Operation(NONE),
    "stats": Operation(READ),
    "survey": Operation(READ),
    "kinds": Operation(READ),
    "browse": Operation(READ),
    "causes": Operation(READ),
    "overview": Operation(NONE, local=True),
    "attention": Operation(NONE, local=True),
    "waiters": Operation(READ),
    "holders": Operation(READ),
    "deadlocks": Operation(NONE, local=True),
    "evaluators": Operation(READ),
    "explain": Operation(READ),
}
