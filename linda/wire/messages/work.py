"""The requests by which an evaluator claims a job, and reports on it."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Work(Message):
    """Claim an active field: any of this `owner`, or one of these modules from the first space that has one.

    A job is given only to an evaluator whose `revision` knows its options. To `peek` is only to name a space that has
    one. A pool that peeks though it has `bound` processes and can start no more has that space's waiters warned.
    """

    owner: arg.Word | None = None
    spaces: arg.SpaceNames = ()
    modules: arg.Words = ()
    timeout: arg.Seconds | None = None
    lease: arg.Seconds | None = None
    revision: arg.Natural = 0
    peek: arg.Flag = False
    bound: arg.Positive | None = None


class Progress(Message):
    """Say how far a job has got."""

    tx: arg.Positive
    value: arg.Value = None


class Finish(Message):
    """End the claim of a job: with its value, or with the traceback of a failed attempt, which if `fatal` is its last.

    A pool that has killed an evaluator names that `client`, and says why; or gives the job back, if it is `innocent`.
    """

    tx: arg.Positive
    value: arg.Value = None
    error: arg.Text | None = None
    type: arg.Word | None = None
    message: arg.Text | None = None
    fatal: arg.Flag = False
    client: arg.Word | None = None
    innocent: arg.Flag = False
