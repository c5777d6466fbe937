"""The requests that make, change, follow and end subscriptions."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Subscribe(Message):
    """Make the client's subscription number `id`, to either a query or a pattern.

    With `resume` the client makes one again that it has lost. A durable one must not have had another subscriber since.
    `attempts` of 0 sets no end. With `pull`, a member of a group is sent an event only when it listens for one.
    """

    space: arg.SpaceName
    id: arg.Positive
    query: arg.Unparsed | None = None
    pattern: arg.Unparsed | None = None
    on: arg.Kinds = ("out",)
    existing: arg.Flag = False
    names: arg.Words = ()
    queue: arg.Word | None = None
    durable: arg.Word | None = None
    group: arg.Word | None = None
    attempts: arg.Natural | None = None
    backoff: arg.Seconds | None = None
    pull: arg.Flag = False
    buffer: arg.Positive = 10_000
    priority: arg.Text | None = None
    by: arg.Word | None = None
    strict: arg.Flag = False
    within: arg.Seconds | None = None
    keep: arg.Positive | None = None
    aggregate: arg.Texts | None = None
    resume: arg.Flag = False

    @property
    def stored_as(self) -> str | None:
        """The name of its backlog, if it has one."""
        return self.durable if self.group is None else self.group


class Update(Message):
    """Change some of a subscription's parameters. The stream marks the place with `version`."""

    id: arg.Positive
    params: arg.Params
    version: arg.Natural = 0


class Listen(Message):
    """Wait until the stream has an entry for this subscription past the one numbered `received`."""

    id: arg.Positive
    epoch: arg.Natural
    received: arg.Natural
    timeout: arg.Seconds | None = None


class Consumed(Message):
    """Report the entries received, each subscription's total of events consumed, and stored events by token.

    Those are `handled`, or `returned` untouched. To return token 0 answers the stream's `UNSETTLED`.
    """

    epoch: arg.Natural
    received: arg.Natural
    counts: arg.Pairs = ()
    handled: arg.Pairs = ()
    returned: arg.Pairs = ()


class Redeliver(Message):
    """An attempt to handle a stored event has failed."""

    id: arg.Positive
    token: arg.Positive
    error: arg.Text = ""


class Unsubscribe(Message):
    """End the client's subscription `id`; or a space's `durable` one or group, for good."""

    id: arg.Positive | None = None
    space: arg.SpaceName | None = None
    durable: arg.Word | None = None


class Subscriptions(Message):
    space: arg.SpaceName
