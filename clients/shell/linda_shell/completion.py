"""What could be typed next, by the table of statements and what the server holds."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, dropwhile, pairwise
from typing import NamedTuple

from linda.match.values.printing import show
from linda_client import LindaError
from linda_shell.context import Context
from linda_shell.grammar import TYPES, Operand, Statement
from linda_shell.help import TOPICS
from linda_shell.looking import known_causes
from linda_shell.operands import (
    ACTIVE_TUPLE,
    AGGREGATE,
    AGGREGATE_FUNCTIONS,
    CAUSE,
    DURABLE,
    EVAL,
    HOLDER,
    SCHEDULE,
    SPACE,
    TEMPLATE,
    TOPIC,
    TUPLE,
    WATCHED,
)
from linda_shell.output import inert
from linda_shell.statements import STATEMENTS
from linda_shell.tokens import Token, scan, tokenize

_BARE_NAME = re.compile(r"[\w.-]*")
_BARE_PATH = re.compile(r"""\s+([^\s"';#]*)""")


class Suggestion(NamedTuple):
    text: str
    meaning: str = ""


def _named(name: str, meaning: str = "") -> Suggestion:
    """A name as it must be typed: bare if it is one word, and else in quotes."""
    is_bare = re.fullmatch(r"\w+([.-]\w+)*", name, re.ASCII)
    return Suggestion(name if is_bare else show(name), inert(meaning).replace("\n", " "))


def _open_evals(context: Context) -> Iterator[Suggestion]:
    for state in ("running", "pending"):
        yield from (_named(each["id"], f"{each['function'] or ''} {state}") for each in context.space.evals(state))


_LISTED: dict[Operand, Callable[[Context], Iterable[Suggestion]]] = {
    SPACE: lambda context: map(Suggestion, context.client.spaces()),
    HOLDER: lambda context: (_named(each["id"], " ".join(each["tuples"])) for each in context.space.holders()),
    EVAL: _open_evals,
    SCHEDULE: lambda context: (_named(each["name"]) for each in context.space.schedules()),
    DURABLE: lambda context: (_named(each["durable"]) for each in context.space.subscriptions() if each["durable"]),
    CAUSE.operand: lambda context: (Suggestion(show(text)) for text in known_causes(context)),
}
"""The operands whose values the server can list."""


def suggest(text: str, context: Context) -> tuple[str, list[Suggestion]]:
    """The unfinished word at the end of `text`, and what could replace it."""
    if text and [*scan(text)][-1].kind == "comment":
        return "", []
    tokens = _last_statement(tokenize(text))
    if (path := _begun_path(text, tokens)) is not None:
        return path, _paths(path)
    begun = _begun(text, tokens)
    before = [token for token in tokens if token.end <= len(text) - len(begun)]
    found: list[Suggestion] = []
    with suppress(LindaError):  # the next statement will report a server that is away
        found += (each for each in _candidates(before, context) if _continues(each.text, begun))
    return begun, found


def _last_statement(tokens: list[Token]) -> list[Token]:
    statement: list[Token] = []
    depth = 0
    for token in tokens:
        opens_block = token.text == "{" and bool(statement) and _has_block(statement[0])
        if not depth and (opens_block or token.kind in ("separator", "closer")):
            statement = []
        elif token.text != "\n":
            statement.append(token)
            depth += token.nesting
    return statement


def _has_block(word: Token) -> bool:
    return word.text in STATEMENTS and STATEMENTS[word.text].has_block


def _begun(text: str, tokens: list[Token]) -> str:
    if not tokens or tokens[-1].end < len(text):
        return ""
    statement = STATEMENTS.get(tokens[0].text)
    for at, token in enumerate(tokens[1:] if statement else ()):
        clause = statement and statement.clauses.get(tokens[at].text)
        operand = clause.operand if clause else statement.operand if statement and not at else None
        if operand in _LISTED and _BARE_NAME.fullmatch(text, token.start):
            return text[token.start :]
    return tokens[-1].text if tokens[-1].kind in ("name", "number", "unclosed") else ""


def _begun_path(text: str, tokens: list[Token]) -> str | None:
    """What there is of a bare file name, if that is being typed."""
    if not tokens or tokens[0].text not in STATEMENTS or not STATEMENTS[tokens[0].text].has_file:
        return None
    found = _BARE_PATH.fullmatch(text, tokens[0].end)
    return found[1] if found else None


def _paths(begun: str) -> list[Suggestion]:
    start = os.path.expanduser(begun)
    found = {begun + path[len(start) :] + os.sep * os.path.isdir(path) for path in glob.glob(glob.escape(start) + "*")}
    bare = (path for path in sorted(found) if path.isprintable() and _BARE_PATH.fullmatch(" " + path))
    return list(map(Suggestion, bare))


def _continues(candidate: str, begun: str) -> bool:
    """A label is found with either quote typed, or none."""
    if candidate.startswith('"'):
        return candidate[1:].startswith(begun.lstrip("\"'"))
    return candidate.startswith(begun)


def _candidates(before: list[Token], context: Context) -> Iterator[Suggestion]:
    if not before:
        yield from (Suggestion(name, statement.summary) for name, statement in STATEMENTS.items())
    elif before[-1].text == ":" and "?" in [token.text for token in before[-3:]]:
        yield from map(Suggestion, TYPES)
    elif before[0].text in STATEMENTS and "=" not in [token.text for token in before[1:2]]:
        yield from _within(STATEMENTS[before[0].text], before[1:], context)
    else:
        yield from _variables(before, context)


def _within(statement: Statement, after: list[Token], context: Context) -> Iterator[Suggestion]:
    words = [token.text for token in after]
    outside_brackets = sum(token.nesting for token in after) == 0
    clause = statement.clauses.get(words[-1]) if words and outside_brackets else None
    operand = clause.operand if clause else None if after else statement.operand
    if operand is not None and operand in _LISTED:
        yield from _LISTED[operand](context)
    elif statement.operand is TOPIC and not after:
        yield from map(Suggestion, [*STATEMENTS, *TOPICS])
    elif statement.operand in (TUPLE, ACTIVE_TUPLE, TEMPLATE, WATCHED) and words == ["("]:
        yield from _labels(context)
        yield from _variables(after, context)
    elif (
        statement.operand is WATCHED and outside_brackets and (more := _in_watch(statement, after, context)) is not None
    ):
        yield from more
    elif clause and clause.operand.choices:
        yield from map(Suggestion, clause.operand.choices)
    elif (
        not clause
        and outside_brackets
        and (after[-1].ends_value if after else statement.optional or not statement.operand)
    ):
        yield from (Suggestion(name, each.summary) for name, each in statement.clauses.items() if name not in words)
    elif statement.operand or clause:
        yield from _variables(after, context)


def _in_watch(statement: Statement, after: list[Token], context: Context) -> list[Suggestion] | None:
    """What goes on with a pattern or with aggregates; None anywhere else."""
    words = [token.text for token in after]
    depths = accumulate(token.nesting for token in after)
    begun = [
        token.text
        for at, (token, depth) in enumerate(zip(after, depths, strict=True))
        if not depth and token.text in statement.clauses and (not at or after[at - 1].ends_value)
    ]
    if begun[-1:] == [AGGREGATE.name] and words[-1] in ("=", ",", AGGREGATE.name):
        return [Suggestion(f"{name}(") for name in AGGREGATE_FUNCTIONS] if words[-1] == "=" else []
    if not begun and words[-1:] in ([","], ["not"]):
        labels = [Suggestion(f"{label}(") for label in _lengths(context) if label.isidentifier()]
        return [Suggestion("not", "An event that does not come.")] * (words[-1] == ",") + labels
    return None


def _labels(context: Context) -> Iterator[Suggestion]:
    for label, fields in _lengths(context).items():
        yield Suggestion(show(label), "fields: " + ", ".join(map(str, sorted(fields))))


def _lengths(context: Context) -> dict[str, list[int]]:
    """The numbers of fields that each label has in the space."""
    lengths: dict[str, list[int]] = {}
    for kind in context.client.space(context.space_name).stats()["kinds"]:
        if kind["label"] is not None:
            lengths.setdefault(kind["label"], []).append(kind["fields"])
    return lengths


def _variables(tokens: list[Token], context: Context) -> Iterator[Suggestion]:
    formals = [name.text for mark, name in pairwise(tokens) if mark.text == "?" and name.is_word]
    listed = dropwhile(lambda token: token.text != AGGREGATE.name, tokens)
    aggregates = [name.text for name, mark in pairwise(listed) if mark.text == "=" and name.text != AGGREGATE.name]
    yield from map(Suggestion, sorted({*formals, *aggregates, *context.variables.values}.difference(TYPES)))
