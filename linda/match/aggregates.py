"""Aggregates over a sliding window of time: count, sum, mean, min and max, each at a constant cost for an event.

Sums are exact, so a value that has left the window leaves no trace in them. They are rounded once, when they are read.
"""

import decimal
import math
import operator
import re
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from keyword import iskeyword
from typing import Any, NamedTuple, Protocol, TypeAlias

from linda import effort
from linda.errors import InvalidGuard, InvalidRequest
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.parsing import parse
from linda.match.guard.program import RESERVED
from linda.match.query import Measure, Query
from linda.match.values.canonical import weigh
from linda.match.values.printing import glimpse

Number: TypeAlias = int | float | Decimal

_CALL = re.compile(r"\s*(?:count\s*\(\s*\)|(sum|mean|min|max)\s*\((\s*+\S.*)\))\s*", re.DOTALL)
_SCALE = 1074  # every float is a whole multiple of 2 ** -1074
_EXACT = decimal.Context(prec=decimal.MAX_PREC)
_ROUNDED = decimal.Context(prec=28)
_WIDEST = 1000  # the exponent past which a Decimal is summed as a float; exactly, it would take that many digits


class Aggregate(NamedTuple):
    """A function, and the expression that it is taken of. `count` has none."""

    function: str
    of: Measure | None


def parse_aggregates(texts: Mapping[str, str], query: Query, limits: Limits) -> list[Aggregate]:
    """Compile `{name: "mean(x)", …}` for the rows of a query."""
    aggregates = []
    for name, text in texts.items():
        if not name.isidentifier() or iskeyword(name) or name in RESERVED or name.startswith("_"):
            raise InvalidRequest(f"an aggregate cannot be called {glimpse(name)}: give it a name such as total or avg")
        if name in query.form.paths or name in query.params:
            role = "parameter" if name in query.params else "formal"
            raise InvalidRequest(f"{glimpse(name)} is both an aggregate and a {role}: rename one of them")
        if len(text) > limits.text_bytes:
            raise limits.exceeded("text_bytes", f"the aggregate {name} has {len(text):,} characters")
        if (call := _CALL.fullmatch(text)) is None:
            raise InvalidRequest(
                f"the aggregate {name} is {glimpse(text)}: write count(), sum(x), mean(x), min(x) or max(x), "
                "where x is an expression over the template's formals"
            )
        aggregates.append(Aggregate(call[1] or "count", _argument(name, call[2], query, limits) if call[1] else None))
    return aggregates


def _argument(name: str, text: str, query: Query, limits: Limits) -> Measure:
    try:
        measure = query.measure(text, limits)
    except InvalidGuard as error:
        raise InvalidGuard(f"the aggregate {name} must be one function of one expression, but: {error}") from None
    if isinstance(parse(text, limits, True), tree.Display):
        raise InvalidGuard(f"the aggregate {name} must be one function of one expression, and not of several")
    if not measure.context.isdisjoint(("prev", "last")):
        raise InvalidGuard(
            f"the aggregate {name} cannot read prev or last: compare {name} with prev.{name} in the guard"
        )
    return measure


class _Running(Protocol):
    """One aggregate of some numbers, which leave in the order in which they came."""

    def add(self, value: Any) -> None: ...

    def remove(self, value: Any) -> None: ...

    def read(self) -> Any: ...


class _Sum:
    """The sum or the mean. It is a float if any number is, and otherwise a Decimal if any is."""

    __slots__ = ("_count", "_decimal", "_exponents", "_floats", "_infinite", "_int", "_is_mean", "_scaled")

    def __init__(self, is_mean: bool) -> None:
        self._is_mean = is_mean
        self._count = self._floats = 0  # how many numbers there are, and how many of them are floats
        self._int = self._scaled = 0  # the totals of the ints, and of the finite floats
        self._decimal = Decimal()
        self._exponents: dict[Any, int] = {}  # how many Decimals have each exponent
        self._infinite = [0, 0]  # how many are -inf, and how many +inf

    def add(self, value: Number, sign: int = 1) -> None:
        self._count += sign
        if isinstance(value, int):
            self._int += sign * value
        elif isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) <= _WIDEST:
            self._add_decimal(value, sign)
        else:
            self._floats += sign
            if math.isinf(value := float(value)):
                self._infinite[value > 0] += sign
            else:
                numerator, denominator = value.as_integer_ratio()
                self._scaled += sign * numerator << (_SCALE + 1 - denominator.bit_length())

    def remove(self, value: Number) -> None:
        self.add(value, -1)

    def read(self) -> Number | None:
        divisor = self._count if self._is_mean else 1
        if not divisor:
            return None
        if any(self._infinite):
            return math.nan if all(self._infinite) else math.inf if self._infinite[1] else -math.inf
        if self._exponents and not self._floats:
            total = _EXACT.add(self._decimal, self._int)
            return _ROUNDED.divide(total, divisor) if self._is_mean else total
        if not (self._floats or self._is_mean):
            return self._int
        scaled: int | Fraction = self._scaled + (self._int << _SCALE)
        if self._exponents:
            scaled += Fraction(self._decimal) * (1 << _SCALE)
        try:
            return float(scaled / (divisor << _SCALE))
        except OverflowError:
            return math.inf if scaled > 0 else -math.inf

    def _add_decimal(self, value: Decimal, sign: int) -> None:
        """The total has as many places as the longest number that is still in it."""
        total, exponents, exponent = _EXACT.fma(sign, value, self._decimal), self._exponents, value.as_tuple().exponent
        if count := exponents.pop(exponent, 0) + sign:
            exponents[exponent] = count
        else:
            total = _EXACT.quantize(total, Decimal((0, (1,), min([0, *exponents]))))
        self._decimal = total


class _Extreme:
    """The least or the greatest. It keeps only the numbers that no later one beats, so the first is the answer."""

    __slots__ = ("_beats", "_leaders")

    def __init__(self, beats: Callable[[Any, Any], bool]) -> None:
        self._beats = beats
        self._leaders: deque[Number] = deque()

    def add(self, value: Number) -> None:
        while self._leaders and self._beats(value, self._leaders[-1]):
            self._leaders.pop()
            effort.spend(1)
        self._leaders.append(value)

    def remove(self, value: Number) -> None:
        if self._leaders[0] == value:
            self._leaders.popleft()

    def read(self) -> Number | None:
        return self._leaders[0] if self._leaders else None


_RUNNING: dict[str, Callable[[], _Running]] = {
    "count": partial(_Sum, False),  # of ones
    "sum": partial(_Sum, False),
    "mean": partial(_Sum, True),
    "min": partial(_Extreme, operator.lt),
    "max": partial(_Extreme, operator.gt),
}


class _Series:
    """The aggregates of one key."""

    __slots__ = ("events", "key", "running")

    def __init__(self, key: Hashable, functions: Sequence[str]) -> None:
        self.key, self.events, self.running = key, 0, [_RUNNING[function]() for function in functions]


class Window:
    """The aggregates of the last `within` seconds, for each key. It holds at most `most` events, over all keys."""

    def __init__(self, functions: Sequence[str], within: float, most: int) -> None:
        self._functions, self._within, self._most = functions, within, max(most, 1)
        self._events: deque[tuple[float, _Series, list[Number | None]]] = deque()
        self._series: dict[Hashable, _Series] = {}
        self._clock = -math.inf  # the latest time seen, since a clock may step back
        self._lag = 0.0  # by how much the clock is known to have been set back
        self.dropped = 0
        """Events that left early, to make room."""
        self.weight = 0
        """The weight of the numbers and keys that it holds."""

    def __len__(self) -> int:
        return len(self._events)

    @property
    def keys(self) -> int:
        """How many keys have events in it."""
        return len(self._series)

    @property
    def next_expiry(self) -> float:
        """The time after which its oldest event leaves."""
        return self._events[0][0] + self._within - self._lag

    def set_back(self, seconds: float) -> None:
        """The clock that stamps events has been set back. That must not make the window longer."""
        self._lag += seconds

    def push(self, time: float, key: Hashable, values: Sequence[Any]) -> list[Any]:
        """Add an event's value for each function, unless it is no number. Returns the aggregates of its key."""
        self.expire(time)
        if len(self._events) >= self._most:
            self._drop_oldest()
            self.dropped += 1
        if (series := self._series.get(key)) is None:
            series = self._series[key] = _Series(key, self._functions)
            self.weight += weigh([key])
        numbers = [value if _is_number(value) else None for value in values]
        self._events.append((self._clock, series, numbers))
        self.weight += weigh(numbers)
        series.events += 1
        for running, number in zip(series.running, numbers, strict=True):
            if number is not None:
                running.add(number)
        return [running.read() for running in series.running]

    def expire(self, time: float) -> None:
        """Let go of the events that are too old at this time."""
        self._clock = max(self._clock, time + self._lag)
        while self._events and self._clock - self._events[0][0] > self._within:
            self._drop_oldest()
            effort.spend(2 + 2 * len(self._functions))

    def _drop_oldest(self) -> None:
        _, series, numbers = self._events.popleft()
        self.weight -= weigh(numbers)
        series.events -= 1
        if not series.events:
            self.weight -= weigh([series.key])
            del self._series[series.key]
            return
        for running, number in zip(series.running, numbers, strict=True):
            if number is not None:
                running.remove(number)


def _is_number(value: Any) -> bool:
    kind = type(value)
    return kind is int or (kind is float and value == value) or (kind is Decimal and not value.is_nan())
