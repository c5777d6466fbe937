"""The requests that begin and end transactions."""

from linda.engine.sessions import transactions
from linda.engine.state.model import Call
from linda.engine.state.state import State
from linda.errors import InvalidRequest
from linda.wire.messages.transactions import Abort, Begin, Check, Commit


def begin(state: State, call: Call, message: Begin) -> bool:
    if state.placement.is_shared and not call.place:
        raise InvalidRequest("in a cluster, begin needs `at`: the first space that the transaction will use")
    transactions.begin(state, call, message.lease)
    return True


def check(state: State, call: Call, message: Check) -> bool:
    call.session.transaction(message.tx)
    return True


def commit(state: State, call: Call, message: Commit) -> bool:
    tx = call.session.transaction(message.tx)
    if tx.runs_job:
        raise InvalidRequest("a claim made by work ends with finish or abort, and not with commit")
    transactions.commit(state, tx)
    return True


def abort(state: State, call: Call, message: Abort) -> bool | None:
    tx = call.session.transactions.get(message.tx)
    if tx is None:
        return None
    transactions.abort(state, tx, message.error, message.fatal, message.delay)
    return True
