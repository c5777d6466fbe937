"""Events for the tests of patterns, and the two ways to look for a pattern in them."""

import random

from linda.match.join.search import find_stored
from linda.match.row import Event
from linda.match.values.canonical import Record

FLAT = "quote[4](?time, ?org, ?price), forecast(?time, ?org, ?price)"
NESTED = "quote[4](?q), forecast(?q)"
FALLING = (
    "forecast{0}.price > quote[0]{0}.price and quote[0]{0}.time > forecast{0}.time"
    " and all(quote[i]{0}.price > quote[i + 1]{0}.price for i in range(3))"
    " and all(quote[i]{0}.org == forecast{0}.org for i in range(4))"
)


def event(number, *fields, space="here"):
    return Event(number, float(number), "out", space, (number, fields, float(number), "ann", None))


def stream(*tuples):
    return [event(number, *fields) for number, fields in enumerate(tuples)]


def market(count, nested=False, forecasts=0.05):
    """Twenty companies, interleaved, with random prices."""
    chance = random.Random(7)
    for time in range(count):
        label = "forecast" if chance.random() < forecasts else "quote"
        fields = {"time": time, "org": f"org{chance.randrange(20)}", "price": round(chance.uniform(1, 100), 2)}
        yield event(time, label, *([Record("Quote", fields)] if nested else fields.values()))


def fitted(pattern, each):
    return [index for index, part in enumerate(pattern.parts) if _fits(part, part.query, each)]


def numbers(match):
    return match and [each.number for each in match]


def fired(matcher, pattern, events):
    """The numbers of the events in each match."""
    return [numbers(match) for each in events if (match := matcher.push(each, fitted(pattern, each)))]


def stored(pattern, events):
    return numbers(find_stored(pattern, fetcher(events)))


def fetcher(events):
    return lambda part, query: (each for each in events if _fits(part, query, each))


def _fits(part, query, each):
    return part.space in (None, each.space) and query.accepts(each.row)
