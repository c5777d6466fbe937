"""Reads the type after a formal's colon: `int|None`, `list[str]`, `tuple[int,...]`, `Point`."""

from linda.match.guard.expression import parse_expression
from linda.match.template.kinds import (
    ANYTHING,
    TYPE_NAMES,
    Each,
    Either,
    Entries,
    Items,
    Kind,
    named_kind,
    reads_as_record,
    record_kind,
)
from linda.match.template.tokens import Item, Token, mistake, split

_COLLECTIONS: dict[str, type] = {"list": list, "set": set, "frozenset": frozenset}
_USAGE = {name: f"{name}[T]" for name in _COLLECTIONS} | {"dict": "dict[K,V]", "tuple": "tuple[A,B] or tuple[T,...]"}


def read_kind(text: str, item: Item, end: int) -> Kind:
    """The type that the tokens spell. They stop at `end` in `text`, which is where a missing type is reported."""
    choices: dict[str, Kind] = {}
    for run in split(item, "|"):
        if not run:
            raise mistake(text, end, "expected a type")
        kind = _choice(text, run)
        choices[kind.text] = kind
    if ANYTHING.text in choices:
        return ANYTHING
    return Either(list(choices.values())) if len(choices) > 1 else kind


def _choice(text: str, run: Item) -> Kind:
    word, *rest = run
    if word.text in _USAGE and rest and rest[0].text == "[":
        kind = _generic(text, word.text, rest.pop(0))
    else:
        kind = _plain(text, word)
    if rest:
        raise mistake(text, rest[0].start, "expected a comma or | after the type")
    return kind


def _plain(text: str, word: Token) -> Kind:
    if word.sort == "string" and word.text[0] in "\"'":
        return record_kind(parse_expression(word.text).evaluate({}))
    if reads_as_record(word.text):
        return record_kind(word.text)
    if kind := named_kind(word.text):
        return kind
    known = ", ".join(TYPE_NAMES)
    raise mistake(text, word.start, f"expected a type: {known}, or a record's name, capitalised or in quotes")


def _generic(text: str, container: str, group: Token) -> Kind:
    def read(item: Item) -> Kind:
        return read_kind(text, item, item[-1].end)

    match container, group.items:
        case "dict", [keys, values]:
            return Entries(read(keys), read(values))
        case "tuple", [item, [Token(text="...")]]:
            return Each(tuple, read(item))
        case "tuple", [[Token(text="(", items=())]]:
            return Items(())
        case "tuple", [_, *_]:
            return Items([read(item) for item in group.items])
        case _, [item] if container in _COLLECTIONS:
            return Each(_COLLECTIONS[container], read(item))
    raise mistake(text, group.start, f"expected {_USAGE[container]}")
