"""The requests that begin and end transactions."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Begin(Message):
    lease: arg.Seconds | None = None


class Check(Message):
    """Fail with `lease_lost` unless the transaction is open."""

    tx: arg.Positive


class Commit(Message):
    tx: arg.Positive


class Abort(Message):
    """With an `error`, a claim's attempt has failed, and if that is `fatal`, its last."""

    tx: arg.Positive
    error: arg.Text | None = None
    fatal: arg.Flag = False
    delay: arg.Seconds = 0.0
