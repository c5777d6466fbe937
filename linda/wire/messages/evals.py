"""The requests that start evals, follow them and compute them."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Eval(Message):
    """Add `tuple` once its `active` fields are computed: by the server if the module is null, else by evaluators."""

    space: arg.SpaceName
    id: arg.Word
    tuple: arg.Tuple
    active: arg.ActiveFields = ()
    attempts: arg.Natural = 1
    owner: arg.Word = ""
    tx: arg.Positive | None = None


class EvalState(Message):
    space: arg.SpaceName
    id: arg.Word


class EvalResult(Message):
    space: arg.SpaceName
    id: arg.Word
    timeout: arg.Seconds | None = None


class EvalCancel(Message):
    space: arg.SpaceName
    id: arg.Word


class Work(Message):
    """Claim an active field: any of this `owner`, or one of these modules from the first space that has one."""

    owner: arg.Word | None = None
    spaces: arg.SpaceNames = ()
    modules: arg.Words = ()
    timeout: arg.Seconds | None = None
    lease: arg.Seconds | None = None


class Finish(Message):
    """Commit the claim of an active field with its value, or with the traceback of what the function raised."""

    tx: arg.Positive
    value: arg.Value = None
    error: arg.Text | None = None
