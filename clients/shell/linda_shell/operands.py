"""The kinds of operand and the clauses that statements are put together from."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Any

from linda.match.values.printing import show
from linda.wire.causes import cause
from linda_shell.grammar import Clause, InvalidStatement, Operand
from linda_shell.tokens import Phrase
from linda_shell.variables import Variables

_STATES = ("visible", "held", "delayed", "any")
AGGREGATE_FUNCTIONS = ("count", "sum", "mean", "min", "max")


def _text(_: Variables, phrase: Phrase) -> str:
    return phrase.text


def _name(variables: Variables, phrase: Phrase) -> str:
    """A name stands for itself, with or without quotes."""
    quoted = [token.kind for token in phrase.tokens] == ["string"]
    return str(variables.value(phrase)) if quoted else phrase.text


def _seconds(variables: Variables, phrase: Phrase) -> float:
    value = variables.value(phrase)
    # Through Decimal, so that an int too large for a float becomes infinity.
    if type(value) not in (int, float, Decimal) or Decimal(value).is_nan() or value < 0:
        raise InvalidStatement(f"expected a number of seconds, 0 or more, not {show(value)}")
    return float(Decimal(value))


def _whole_number(variables: Variables, phrase: Phrase) -> int:
    value = variables.value(phrase)
    if type(value) is not int or value < 0:
        raise InvalidStatement(f"expected a whole number, 0 or more, not {show(value)}")
    return value


def path(variables: Variables, phrase: Phrase) -> Path:
    return Path(os.path.expanduser(_name(variables, phrase)))


def _truth(variables: Variables, phrase: Phrase) -> bool:
    if type(value := variables.value(phrase)) is not bool:
        raise InvalidStatement(f"expected true or false, not {show(value)}")
    return value


def _separator(variables: Variables, phrase: Phrase) -> str:
    if len(mark := _name(variables, phrase)) != 1 or mark in '"\r\n ':
        raise InvalidStatement(f'expected one character, such as ";" or "\\t", not {show(mark)}')
    return mark


def _one_of(placeholder: str, *choices: str) -> Operand:
    noun = " or ".join(map(show, choices))

    def read(variables: Variables, phrase: Phrase) -> str:
        if (choice := _name(variables, phrase)) not in choices:
            raise InvalidStatement(f"expected {noun}, not {show(choice)}")
        return choice

    return Operand(placeholder, noun, read, tuple(map(show, choices)))


def _aggregates(_: Variables, phrase: Phrase) -> dict[str, str]:
    aggregates: dict[str, str] = {}
    for item in phrase.items():
        words = [token.text for token in item.tokens]
        if len(words) < 3 or words[1] != "=":
            found = item.text if words else "a spare comma"
            raise InvalidStatement(f"expected a name, = and a function, such as avg = mean(ms), not {found}")
        if words[0] in aggregates:
            raise InvalidStatement(f"two aggregates are called {words[0]}: rename one")
        aggregates[words[0]] = Phrase(item.tokens[2:]).text
    return aggregates


def _cause(variables: Variables, phrase: Phrase) -> str:
    """An error's headline will do too, since the cause is made from that."""
    if type(text := variables.value(phrase)) is not str:
        raise InvalidStatement(f"expected a cause in quotes, as `dead` lists them, not {show(text)}")
    return cause(text)


def _seq(variables: Variables, phrase: Phrase) -> int:
    if type(value := variables.value(phrase)) is not int or not 0 < value < 2**63:
        raise InvalidStatement(f"expected a seq, as `dead` and `ls` list them, not {show(value)}")
    return value


def _states(*choices: str) -> Clause:
    """The clause `state`, whose words need no quotes."""
    operand = _one_of("STATE", *choices)._replace(noun="a state", choices=choices)
    return Clause("state", operand, f"One of {', '.join(choices)}.")


def _template(variables: Variables, phrase: Phrase) -> Any:
    return variables.template(phrase).template


TUPLE = Operand("TUPLE", 'a tuple, such as ("a", 1)', Variables.fields)
ACTIVE_TUPLE = TUPLE._replace(read=Variables.active_fields)
TEMPLATE = Operand("TEMPLATE", 'a template, such as ("a", ?n)', _template)
WATCHED = TEMPLATE._replace(placeholder="TEMPLATE|PATTERN", links=("as",))
VALUE = Operand("VALUE", "a value", Variables.value)
NUMBER = Operand("N", "a whole number", _whole_number)
SECONDS = Operand("SECONDS", "a number of seconds", _seconds)
SPACE = Operand("NAME", "the name of a space", _name)
CLASS = Operand("CLASS", "an event class, such as Seen(badge:int)", _text)
TOPIC = Operand("TOPIC", "a topic", _name)
TRUTH = Operand("BOOL", "true or false", _truth, ("true", "false"))
HOLDER = Operand("ID", "an id that `holders` lists", _name)
EVAL = Operand("ID", "an id that `evals` lists", _name)
SCHEDULE = Operand("NAME", "the name of a schedule", _name)
DURABLE = Operand("NAME", "the name of a durable subscription or a group", _name)

WHERE = Clause("where", Operand("GUARD", "a guard, such as n > 0", _text), "Only tuples for which the guard is true.")
ORDER_BY = Clause("order_by", Operand("[-]FORMAL", "a formal", _name), "Pick the lowest, or with - the highest.")
TIMEOUT = Clause("timeout", SECONDS, "Give up after this long.")
LIMIT = Clause("limit", NUMBER, "Only the oldest N.")
STATE = Clause("state", Operand("STATE", "a state", _name, _STATES), f"One of {', '.join(_STATES)}.")
TTL = Clause("ttl", SECONDS, "Expire the tuple after this long.")
DELAY = Clause("delay", SECONDS, "Hide the tuple for this long.")
UNLESS = Clause("unless", TEMPLATE, "Add nothing if a match exists.")
REPLACE = Clause("replace", TEMPLATE, "First remove all matches, atomically.")
ONCE = Clause("once", VALUE, "Add nothing if this key was ever used in the space.")
TO = Clause("to", VALUE, "Only to subscriptions with this name, or one in this list.")
WITHIN = Clause("within", SECONDS, "The time that aggregates or a pattern span, or that `not` waits.", True)
AGGREGATE = Clause(
    "aggregate",
    Operand("NAME = F(X), ...", "aggregates, such as avg = mean(ms), n = count()", _aggregates),
    "Figures over the recent events: see `help aggregates`.",
    True,
)
TIMES = Clause("times", TRUTH, "With true, each tuple's age, and when it expires or is due.", True)
COUNTS = Clause("counts", TRUTH, "Whether to show the counts. By default only a terminal gets them.")
STOP = Clause("stop", TRUTH, "With true, also stop its function if that is running.")
EVAL_STATE = _states("pending", "running", "done", "failed", "cancelled")
CLEARED_STATE = _states("visible", "delayed", "any", "dead")
CAUSE = Clause("cause", Operand("TEXT", "a cause in quotes", _cause), "Only dead tuples with this cause.", True)
SUBSCRIPTION = Clause("subscription", DURABLE, "Only events that died in this subscription or group.", True)
SEQ = Clause("seq", Operand("N", "a seq", _seq), "Only the tuple with this seq.", True)
IMPORTING = (
    Clause(
        "as",
        Operand("LABEL|TEMPLATE", "a label or a template", Variables.row_template),
        "Put a label first, or fill a template's formals, which give the types.",
    ),
    Clause("header", TRUTH, "Whether CSV has a header row."),
    Clause("skip", NUMBER, "The number of lines before the table."),
    Clause("separator", Operand("MARK", 'a character, such as ";"', _separator), "What stands between cells."),
    Clause("decimal", _one_of("MARK", ".", ","), 'The decimal mark, "." or ",".'),
    Clause("dates", _one_of("ORDER", "dmy", "mdy"), 'Whether 01/02/2024 is "dmy" or "mdy".'),
    Clause("encoding", Operand("NAME", "an encoding", _name), 'The encoding, such as "cp1250".'),
)
WATCHING = (
    Clause("on", VALUE, 'One of "out", "in" and "expire", or a list of them.'),
    Clause("existing", VALUE, "With true, first the tuples that are already there."),
    Clause("name", VALUE, "An address for `publish ... to`."),
    Clause("queue", VALUE, "Share the events with the other members of this queue."),
    Clause("durable", VALUE, "Keep events under this name while nobody watches."),
    Clause("group", VALUE, "Keep events under this name, and share them with its other members.", True),
    Clause("buffer", NUMBER, "Miss events when this far behind."),
    Clause(
        "by", Operand("FORMAL", "a formal", _name), "Keep prev, last, aggregates and a group's order for each value."
    ),
    AGGREGATE,
    WITHIN,
    LIMIT._replace(summary="Stop after N events."),
    TIMEOUT._replace(summary="Give up after this long without an event."),
)
