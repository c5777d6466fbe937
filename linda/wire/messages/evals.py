"""The requests that start evals and follow them."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Eval(Message):
    """Add `tuple` once its `active` fields are computed: by the server if the module is null, else by evaluators.

    A `bare` one has one field, and adds no tuple. It starts once the evals `after`, each [space, id], are done.
    If it is `typed`, a payload of four items is a call by name, and last the same call as a pickle or else null.
    A `private` one goes only to its owner's evaluators. An `ephemeral` one is kept no longer than its client is known:
    the one that asks, or else that of the ephemeral eval `beside`.
    """

    space: arg.SpaceName
    id: arg.Word
    tuple: arg.Tuple
    active: arg.ActiveFields = ()
    attempts: arg.Natural = 1
    owner: arg.Word = ""
    tx: arg.Positive | None = None
    function: arg.Word | None = None
    bare: arg.Flag = False
    after: arg.Handles = ()
    backoff: arg.Seconds = 0.0
    retry_on: arg.Words | None = None
    time_limit: arg.Seconds | None = None
    delay: arg.Seconds | None = None
    priority: arg.Number = 0
    limit_key: arg.Value = None
    at_once: arg.Positive = 1
    once: arg.Value = None
    keep_for: arg.Seconds | None = None
    ttl: arg.Seconds | None = None
    typed: arg.Flag = False
    why_pickled: arg.Word | None = None
    private: arg.Flag = False
    ephemeral: arg.Flag = False
    beside: arg.Word | None = None


class EvalState(Message):
    space: arg.SpaceName
    id: arg.Word


class EvalResult(Message):
    space: arg.SpaceName
    id: arg.Word
    timeout: arg.Seconds | None = None


class EvalEnds(Message):
    """Wait until some of these evals have ended, and say how they did."""

    space: arg.SpaceName
    ids: arg.Words
    timeout: arg.Seconds | None = None


class EvalWatch(Message):
    """Wait until an eval is no longer at the version `seen`; or, with `ended`, until it has ended."""

    space: arg.SpaceName
    id: arg.Word
    seen: arg.Natural = 0
    ended: arg.Flag = False
    timeout: arg.Seconds | None = None


class EvalCancel(Message):
    """With `stop`, whoever runs its function is to stop that too. With `unstarted`, one that has run is spared."""

    space: arg.SpaceName
    id: arg.Word
    stop: arg.Flag = False
    unstarted: arg.Flag = False


class EvalRetry(Message):
    """Run a failed eval afresh, with those that failed because of it."""

    space: arg.SpaceName
    id: arg.Word


class Evals(Message):
    """List a space's evals, newest first."""

    space: arg.SpaceName
    state: arg.EvalState | None = None
    limit: arg.Positive = 100
