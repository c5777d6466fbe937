"""Making matches of a subscription's events, and checking those that were sent before an update against the new guard.

A *receiver* is a callback or a handler, and one event may be for several. Receivers that provably do not change it
share one match, which its packet keeps; each of the others gets a copy. A pattern's match is put together from those
of its events, by the same rule.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from linda.errors import InvalidValue
from linda.limits import UNLIMITED
from linda.match.query import make_query
from linda.match.row import Circumstances
from linda.match.template.formals import BoundTemplate
from linda.match.template.notation import parse_template
from linda.wire import cbor
from linda.wire.rows import events_in, row_in
from linda_client._api.match import Match, matches_of, with_aggregates
from linda_client._api.patterns import Pattern
from linda_client._protocol.inbox import Delivery, Packet
from linda_client._warnings import log

if TYPE_CHECKING:
    from linda.analysis.sharing import Shape
    from linda.analysis.sharing.live import Receiver


class _Decoded:
    """One event, decoded by one template: the shared match, and copies on demand. Threads may use it at once."""

    __slots__ = ("_decode", "_spare", "common", "shape")

    def __init__(self, decode: Callable[[], Match]) -> None:
        from linda.analysis.sharing.observed import observe

        self._decode, self._spare = decode, [decode()]  # the copy that `observe` reads is the first to be given out
        self.common: Match | None = None
        self.shape: Shape | None = observe(self._spare[0])

    def own(self) -> Match:
        try:
            return self._spare.pop()
        except IndexError:
            return self._decode()

    def shared(self) -> Match:
        match = self.common = self.common or self.own()
        return match


class _DecodedPattern:
    """Like `_Decoded`, for a match of a pattern."""

    __slots__ = ("_events", "_pattern", "common", "shape")

    def __init__(self, pattern: Pattern, events: list[_Decoded]) -> None:
        from linda.analysis.sharing.observed import joined

        self._pattern, self._events = pattern, events
        self.common: Match | None = None
        shapes = [event.shape for event in events]
        self.shape: Shape | None = None if None in shapes else joined(pattern._arrange(shapes))

    def own(self) -> Match:
        return self._pattern._join([event.own() for event in self._events])

    def shared(self) -> Match:
        match = self.common = self.common or self._pattern._join([event.shared() for event in self._events])
        return match


def _event(row: Any, template: BoundTemplate, space: str | None) -> Match:
    (match,) = matches_of([row], template)
    match._is_event = True
    if space is not None:
        match._space = space
    return match


class Decoder:
    """Makes the matches of one subscription, and keeps its guard's parameters."""

    def __init__(self, template: BoundTemplate | Pattern, source: list[Any], aggregates: Iterable[str] = ()) -> None:
        self._template, self._aggregates = template, tuple(aggregates)
        self._pattern = template if isinstance(template, Pattern) else None
        self._text, packed, self._where = source
        self.params = _unpacked(packed)
        self.forms: list[str] = []
        self._judge: tuple[dict[str, Any], Any] | None = None  # parameters, and the guard compiled with them
        self._receiver: Receiver | None = None

    def __str__(self) -> str:
        if isinstance(self._template, Pattern):
            return str(self._text)
        return f"{self._template.form.resolve(self.params)!s:.300}"

    def confirm(self, forms: list[str]) -> None:
        """Adopt the templates as the server has read them, with advertised classes filled in."""
        self.forms = forms
        if isinstance(self._template, BoundTemplate):
            self._template = self._template._replace(form=parse_template(forms[0], self.params, UNLIMITED))
            self._slots: list[tuple[BoundTemplate, str | None]] = [(self._template, None)]
        else:
            self._slots = self._template._slots(forms)
        # Receivers share under equal keys: one for each event, and one for the whole.
        self._keys = [(each.form, space, *each.classes.values()) for each, space in self._slots]
        self._key: Hashable = self._keys[0]
        if self._pattern is not None:
            self._key = *((part.name, part.window) for part in self._pattern._matched), *self._keys

    def check(self, packed: dict[str, Any]) -> None:
        """Raises if the guard cannot take these values."""
        self._compile(self.params | _unpacked(packed))

    def update(self, packed: dict[str, Any]) -> None:
        self.params = self.params | _unpacked(packed)

    def share_with(self, find: Callable[[], Callable[..., Any]], keywords: Sequence[str] | None = None) -> None:
        """Give no copy of an event that the receiver provably leaves alone. The proof is kept current.

        For a sink, `find` is `partial(getattr, sink, name)`, and `keywords` name the arguments that are passed by name.
        """
        from linda.analysis.sharing.live import Receiver

        self._receiver = Receiver(find, keywords, of_pattern=self._pattern is not None)

    def match(self, delivery: Delivery) -> Match:
        packet, extra, receiver = delivery.packet, delivery.extra, self._receiver
        if self._aggregates or (extra is not None and "aggregates" in extra):
            stored = _unpacked((extra or {}).get("aggregates", {}))  # in a group, perhaps under other terms
            return with_aggregates(self._decode(packet), dict.fromkeys(self._aggregates) | stored)
        decoded = packet.decoded
        if packet.flat and self._pattern is None:
            match: Match = decoded.get(self._key) or decoded.setdefault(self._key, self._decode(packet))
            return match
        if receiver is None:
            return self._decode(packet)
        try:
            known: _Decoded | _DecodedPattern = decoded.get(self._key) or self._in_common(packet)
            harmless = known.shape is not None and receiver.may_share(known.shape)
        except InvalidValue:
            raise
        except Exception:
            log.warning("the analysis of a receiver of %s failed, so it gets copies of events", self, exc_info=True)
            self._receiver = None
            return self._decode(packet)
        return (known.common or known.shared()) if harmless else known.own()

    def requests(self, packet: Packet) -> list[tuple[str | None, str]]:
        """The requests among a packet's events, each as its part's space and the address for the answer."""
        slots = zip(packet.rows, self._slots, strict=False)
        return [(space, row[4]["reply"]) for row, (_, space) in slots if row[4] and row[4].get("reply")]

    def _decode(self, packet: Packet) -> Match:
        if self._pattern is None:
            return _event(packet.rows[0], *self._slots[0])
        return self._pattern._join([_event(row, *slot) for row, slot in zip(packet.rows, self._slots, strict=True)])

    def _in_common(self, packet: Packet) -> _Decoded | _DecodedPattern:
        events = []
        for event, slot, key in zip(packet.events or [packet], self._slots, self._keys, strict=True):
            if (known := event.decoded.get((_Decoded, key))) is None:
                known = event.decoded[_Decoded, key] = _Decoded(partial(_event, event.rows[0], *slot))
            events.append(known)
        whole = packet.decoded[self._key] = (
            events[0] if self._pattern is None else _DecodedPattern(self._pattern, events)
        )
        return whole

    def accepts(self, delivery: Delivery, now: float) -> bool:
        """Whether an event passes the guard, with the present parameters."""
        params, judge = self.params, self._judge
        if judge is None or judge[0] is not params:  # another thread may update at any moment
            judge = self._judge = params, self._compile(params)
        return self._passes(judge[1], delivery, now)

    def _passes(self, judge: Any, delivery: Delivery, now: float) -> bool:
        rows, extra = delivery.packet.rows, delivery.extra or {}
        if isinstance(self._template, Pattern):
            events = events_in(rows, extra.get("order", ()))
            is_alike = len(events) == judge.size and extra.get("absence", False) == bool(judge.negated)
            return is_alike and bool(judge.holds(events, now))
        (query, guard), row = judge, row_in(rows[0])
        prev, last = (row_in(extra[name]) if extra.get(name) else None for name in ("prev", "last"))
        around = Circumstances(now, (rows[0][4] or {}).get("kind", "out"), prev, last)
        if len(rows) > 1 or not query.accepts(row, around):
            return False
        values = map(_unpacked(extra.get("aggregates", {})).get, self._aggregates)
        return guard is None or guard((row[0], (*row[1], *values), *row[2:]), around) is True

    def _compile(self, params: dict[str, Any]) -> Any:
        """Compile a pattern with its guard. A template gives a pair, since its guard may also read aggregates."""
        if not isinstance(self._template, Pattern):
            where = self._where if type(self._where) is str else None  # a selector or a filter has no parameters
            query = make_query(self.forms[0], None, params, UNLIMITED)
            return query, where and query.measure(where, UNLIMITED, self._aggregates)
        from linda.match.join.pattern import make_pattern

        return make_pattern(self._text, self._where, params, UNLIMITED, events=True, forms=self.forms)


def _unpacked(packed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: cbor.unpack(value, UNLIMITED) for name, value in cbor.loads(cbor.dumps(packed), UNLIMITED).items()}
