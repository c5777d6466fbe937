"""The requests that make, list and end schedules."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Schedule(Message):
    """Make the `request`, "out" or "eval", with these `args` at each tick: by `cron` in `tz`, or `every` so often."""

    space: arg.SpaceName
    name: arg.Word
    request: arg.Word
    args: arg.Map
    cron: arg.Word | None = None
    every: arg.Seconds | None = None
    tz: arg.Word = "UTC"
    owner: arg.Word = ""


class Schedules(Message):
    space: arg.SpaceName


class Unschedule(Message):
    space: arg.SpaceName
    name: arg.Word
