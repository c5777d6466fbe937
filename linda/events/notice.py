"""What a subscriber is told, in the form in which it travels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from linda.match.row import Event
from linda.match.values.canonical import weigh
from linda.wire.rows import wire_row


class Packet(NamedTuple):
    """One event, or a pattern's several. All the subscriptions that want it share this object."""

    rows: list[Any]
    cost: int

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Packet":
        rows, cost = [], 0
        for event in events:
            rows.append(_wire_event(event))
            cost += weigh(event.row[1])
        return cls(rows, cost)


class Notice(NamedTuple):
    """A packet, as one subscription gets it."""

    packet: Packet
    extra: dict[str, Any] | None = None  # what holds for one subscription alone, such as its priority
    key: tuple[Any, ...] = ()  # in a group with `by`: that value


def _wire_event(event: Event) -> list[Any]:
    row = wire_row(event.row)
    if event.kind != "out" or event.reply:
        row[4] = (row[4] or {}) | {"kind": event.kind, "reply": event.reply}
    return row
