"""Asks a guard for its three-valued answer, through the same door as the engine."""

from linda.match.query import make_query

UNKNOWN = "unknown"


def row(*fields):
    return (1, fields, 0.0, "writer", None)


def query_over(where, names, params=None):
    return make_query("(" + ", ".join(["0", *(f"?{name}" for name in names)]) + ")", where, params or {})


def verdict(where, **values):
    """The answer is the same whether the names are formals or parameters, which take different paths."""
    answers = [
        _answer(where, lambda text: query_over(text, values).accepts(row(0, *values.values()))),
        _answer(where, lambda text: query_over(text, (), values).accepts(row(0))),
    ]
    assert answers[0] == answers[1]
    return answers[0]


def _answer(where, accepts):
    holds, fails = accepts(where), accepts(f"not ({where})")
    assert not (holds and fails)
    return holds if holds or fails else UNKNOWN
