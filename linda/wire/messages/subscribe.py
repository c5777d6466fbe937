"""The requests that make, change, follow and end subscriptions."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Subscribe(Message):
    """Make the client's subscription number `id`, to either a query or a pattern.

    With `resume` the client makes one again that it has lost. A durable one must not have had another subscriber since.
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
    buffer: arg.Positive = 10_000
    priority: arg.Text | None = None
    by: arg.Word | None = None
    strict: arg.Flag = False
    within: arg.Seconds | None = None
    keep: arg.Positive | None = None
    resume: arg.Flag = False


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
    """Report the entries received, each subscription's total of events consumed, and the durable events handled."""

    epoch: arg.Natural
    received: arg.Natural
    counts: arg.Pairs = ()
    handled: arg.Pairs = ()


class Redeliver(Message):
    """An attempt to handle a durable event has failed."""

    id: arg.Positive
    token: arg.Positive
    error: arg.Text = ""


class Unsubscribe(Message):
    """End the client's subscription `id`; or a space's `durable` one, for good."""

    id: arg.Positive | None = None
    space: arg.SpaceName | None = None
    durable: arg.Word | None = None


class Subscriptions(Message):
    space: arg.SpaceName
