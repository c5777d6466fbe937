"""Making matches of a subscription's events, and judging again those that an update has overtaken."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from linda.limits import UNLIMITED
from linda.match.query import make_query
from linda.match.row import Circumstances
from linda.match.template.formals import BoundTemplate
from linda.match.template.notation import parse_template
from linda.wire import cbor
from linda.wire.rows import events_in, row_in
from linda_client._api.match import Match, matches_of, with_aggregates
from linda_client._api.patterns import Pattern
from linda_client._protocol.inbox import Delivery
from linda_client._warnings import log

if TYPE_CHECKING:
    from linda.analysis.sharing import Shape
    from linda.analysis.sharing.live import Receiver


class _Decoded:
    """What the receivers of one event with one template have in common, where that event could be changed."""

    __slots__ = ("match", "shape")

    def __init__(self, match: Match) -> None:
        from linda.analysis.sharing.observed import observe

        self.shape: Shape | None = observe(match)
        self.match: Match | None = None  # none until a receiver proves harmless


class Decoder:
    def __init__(self, template: BoundTemplate | Pattern, source: list[Any], aggregates: Iterable[str] = ()) -> None:
        self._template, self._aggregates = template, tuple(aggregates)
        self._joined = isinstance(template, Pattern)  # the server joins for each subscription, and sends each its own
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
            self._sharing: Hashable = self._template.form, *self._template.classes.values()

    def check(self, packed: dict[str, Any]) -> None:
        """Raises if the guard cannot take these values."""
        self._compile(self.params | _unpacked(packed))

    def update(self, packed: dict[str, Any]) -> None:
        self.params = self.params | _unpacked(packed)

    def share_with(self, find: Callable[[], Callable[..., Any]], keywords: Sequence[str] | None = None) -> None:
        """Give no copy of an event that the receiver provably leaves alone. The proof is kept current.

        For a sink, `find` is `partial(getattr, sink, name)`, and `keywords` are the fields that are passed by name.
        """
        from linda.analysis.sharing.live import Receiver

        self._receiver = Receiver(find, keywords)

    def match(self, delivery: Delivery) -> Match:
        packet = delivery.packet
        if delivery.extra is not None and "aggregates" in delivery.extra:
            return with_aggregates(self._decode(packet.rows), _unpacked(delivery.extra["aggregates"]))
        if self._joined:
            return self._decode(packet.rows)
        known: Any = packet.decoded.get(self._sharing)
        if packet.flat:
            match: Match = known or packet.decoded.setdefault(self._sharing, self._decode(packet.rows))
            return match
        if (receiver := self._receiver) is None:
            return self._decode(packet.rows)
        own = self._decode(packet.rows) if known is None else None
        try:
            if own is not None:
                known = packet.decoded[self._sharing] = _Decoded(own)
            harmless = known.shape is not None and receiver.may_share(known.shape)
        except Exception:
            log.warning("the analysis of a receiver of %s failed, so it gets copies of events", self, exc_info=True)
            harmless, self._receiver = False, None
        if not harmless:
            return own or self._decode(packet.rows)
        match = known.match = known.match or own or self._decode(packet.rows)
        return match

    def _decode(self, rows: list[Any]) -> Match:
        if not isinstance(self._template, BoundTemplate):
            return self._template.match(rows, self.forms, event=True)
        (match,) = matches_of(rows, self._template)
        match._is_event = True
        return match

    def accepts(self, delivery: Delivery, now: float) -> bool:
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
        """A pattern; or else a query, and apart from it a guard that may read aggregates."""
        if not isinstance(self._template, Pattern):
            where = self._where if type(self._where) is str else None  # a selector or a filter has no parameters
            query = make_query(self.forms[0], None, params, UNLIMITED)
            return query, where and query.measure(where, UNLIMITED, self._aggregates)
        from linda.match.join.pattern import make_pattern

        return make_pattern(self._text, self._where, params, UNLIMITED, events=True, forms=self.forms)


def _unpacked(packed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: cbor.unpack(value, UNLIMITED) for name, value in cbor.loads(cbor.dumps(packed), UNLIMITED).items()}
