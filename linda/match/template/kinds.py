"""What a template asks of a value when it does not ask for equality: a formal's type, or a container's outline.

A value's *tag* is its exact type, or its name if it is a record. Every kind lists the tags that it may accept, which
is all that an index needs to know of it. A *shallow* kind accepts every value that has one of them.
"""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

from linda.match.values.canonical import Array, Record, key
from linda.match.values.printing import show

Tag: TypeAlias = type | str


def tag_of(value: Any) -> Tag:
    return value._name if type(value) is Record else type(value)


class Kind:
    """Values with one of some tags. The tag `Record` stands for a record of any name."""

    shallow = True

    def __init__(self, text: str, *tags: Tag) -> None:
        self.text = text
        self.tags = frozenset(tags)

    def accepts(self, value: Any) -> bool:
        return type(value) in self.tags or (type(value) is Record and value._name in self.tags)


class _Anything(Kind):
    def accepts(self, value: Any) -> bool:
        return True


ANYTHING: Kind = _Anything("any")


class Either(Kind):
    """`int|None`"""

    def __init__(self, choices: Sequence[Kind]) -> None:
        super().__init__("|".join(each.text for each in choices), *(tag for each in choices for tag in each.tags))
        self.shallow = all(each.shallow for each in choices)
        self._choices = choices

    def accepts(self, value: Any) -> bool:
        return any(each.accepts(value) for each in self._choices)


class Each(Kind):
    """`list[str]`, `set[int]`, `tuple[int,...]`"""

    def __init__(self, container: type, item: Kind) -> None:
        super().__init__(f"{container.__name__}[{item.text}{',...' if container is tuple else ''}]", container)
        self.shallow = item is ANYTHING
        self._item = item

    def accepts(self, value: Any) -> bool:
        return type(value) in self.tags and all(map(self._item.accepts, value))


class Entries(Kind):
    """`dict[str,int]`"""

    shallow = False

    def __init__(self, keys: Kind, values: Kind) -> None:
        super().__init__(f"dict[{keys.text},{values.text}]", dict)
        self._keys, self._values = keys, values

    def accepts(self, value: Any) -> bool:
        return (
            type(value) is dict
            and all(map(self._keys.accepts, value))
            and all(map(self._values.accepts, value.values()))
        )


class Items(Kind):
    """`tuple[int,str]`"""

    shallow = False

    def __init__(self, items: Sequence[Kind]) -> None:
        super().__init__(f"tuple[{','.join(item.text for item in items) or '()'}]", tuple)
        self._items = items

    def accepts(self, value: Any) -> bool:
        return (
            type(value) is tuple
            and len(value) == len(self._items)
            and all(kind.accepts(item) for kind, item in zip(self._items, value, strict=True))
        )


class Length(Kind):
    """The outline of a list or tuple that has formals in it."""

    shallow = False

    def __init__(self, container: type, length: int) -> None:
        super().__init__(f"a {container.__name__} of length {length}", container)
        self._length = length

    def accepts(self, value: Any) -> bool:
        return type(value) in self.tags and len(value) == self._length


class Keys(Kind):
    """The outline of a dict that has formals in it."""

    shallow = False

    def __init__(self, keys: Sequence[Any]) -> None:
        super().__init__(f"a dict with the keys {', '.join(map(show, keys))}", dict)
        self._keys = frozenset(map(key, keys))

    def accepts(self, value: Any) -> bool:
        return type(value) is dict and len(value) == len(self._keys) and self._keys.issuperset(map(key, value))


_SINGLE = (bool, int, float, str, bytes, Decimal, UUID, date, datetime, timedelta)
_COMPOUND = (list, tuple, dict, set, frozenset, Record)
_TYPES: dict[str, type] = {each.__name__: each for each in _SINGLE + _COMPOUND} | {"ndarray": Array, "None": type(None)}
_ALIASES = {"null": "None", "Array": "ndarray", "Any": "any", "ANY": "any", "object": "any"}
TYPE_NAMES = (*_TYPES, "any")


def named_kind(word: str) -> Kind | None:
    """The kind that the notation calls `word`, if it is one of its own."""
    word = _ALIASES.get(word, word)
    if word in _TYPES:
        return Kind(word, _TYPES[word])
    return ANYTHING if word == "any" else None


def record_kind(name: str) -> Kind:
    return Kind(name if reads_as_record(name) else show(name), name)


def reads_as_record(word: str) -> bool:
    """Whether a record's name may go without quotes. Lower case may not, so that a misspelt type is an error."""
    return word.isascii() and word.isidentifier() and not word[0].islower() and named_kind(word) is None
