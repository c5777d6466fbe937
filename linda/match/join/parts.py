"""The notation of a pattern: parts between commas, each `label[window](fields) as name @ "space"`.

The last may have `not` before it.
"""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from keyword import iskeyword
from typing import NamedTuple

from linda.errors import InvalidTemplate
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.template.hints import offset_over
from linda.match.template.notation import parse_template, parse_value
from linda.match.template.tokens import Item, Token, mistake, scan

_CONSTANTS = frozenset({"true", "false", "null", "nan", "inf"})


class PartSyntax(NamedTuple):
    name: str
    text: str  # its template
    window: int | None
    space: str | None
    ambiguous: bool = False  # its name is a label that later parts have too, so a guard cannot use it
    negated: bool = False

    def __reduce__(self) -> tuple[type["PartSyntax"], tuple[object, ...]]:
        """An older worker knows only the first five fields."""
        return PartSyntax, self[:] if self.negated else self[:5]


class _Written(NamedTuple):
    label: Token
    alias: Token | None
    part: PartSyntax


def parse_parts(text: str, params: Collection[str] = (), limits: Limits = DEFAULT_LIMITS) -> tuple[PartSyntax, ...]:
    """`params` are the parameters' names. Parts that share a label are called `label`, `label_2` and so on."""
    if (size := len(text.encode(errors="replace"))) > limits.text_bytes:
        raise limits.exceeded("text_bytes", f"a pattern's text has {size:,} bytes")
    return _parts(text, frozenset(name for name in params if name in text), limits)


@lru_cache(256)
def _parts(text: str, params: frozenset[str], limits: Limits) -> tuple[PartSyntax, ...]:
    parts = _named(text, _Reader(text, params, limits).read())
    if (size := sum(part.window or 1 for part in parts)) > limits.fields:
        raise limits.exceeded("fields", f"a match of this pattern has {size:,} events")
    return parts


class _Reader:
    def __init__(self, text: str, params: frozenset[str], limits: Limits) -> None:
        self._text, self._params, self._limits = text, params, limits
        masked = re.sub("[,@]", "|", text)  # a template has neither of them outside its brackets
        try:
            self._ahead: Item = scan(masked, limits)[::-1]
        except InvalidTemplate as error:
            raise _restated(error, masked, text, 0) from None

    def read(self) -> list[_Written]:
        written = [self._part()]
        while self._take(","):
            written.append(self._part())
        for at, (label, _, part) in enumerate(written):
            if part.negated and (part.window or not 0 < at == len(written) - 1):
                wanted = "one event, and no window" if part.window else "the last part, after what starts the wait"
                raise mistake(self._text, label.start, f"`not` goes with {wanted}, as in order(?id), not payment(?id)")
        if self._ahead:
            raise self._expected('a comma, as and a name, or @ and a space, as in fork(1) as left @ "table"')
        return written

    def _part(self) -> _Written:
        negated = len(self._ahead) > 1 and self._ahead[-2].sort == "name" and self._take("not") is not None
        label = self._next("name", "a part, as in quote(?price) or quote[4](?price)")
        window = self._window()
        text = self._template(label)
        alias = self._alias()
        space = self._space()
        return _Written(label, alias or self._alias(), PartSyntax(label.text, text, window, space, negated=negated))

    def _window(self) -> int | None:
        if not (group := self._take("[")):
            return None
        digits = self._text[group.start + 1 : group.end - 1].strip()
        if not re.fullmatch("[1-9][0-9]{0,17}", digits):
            raise mistake(self._text, group.start + 1, "expected the size of a window: a whole number from 1")
        return int(digits)

    def _template(self, label: Token) -> str:
        if not (group := self._take("(")):
            raise self._expected('"(" and the fields')
        text = label.text + self._text[group.start : group.end]
        try:
            parse_template(text, self._params, self._limits)
        except InvalidTemplate as error:
            raise _restated(error, text, self._text, group.start - len(label.text)) from None
        return text

    def _alias(self) -> Token | None:
        if not self._take("as"):
            return None
        name = self._next("name", "a name for the part")
        if iskeyword(name.text) or name.text in _CONSTANTS:
            raise mistake(self._text, name.start, f"expected a name for the part: {name.text} has its own meaning")
        return name

    def _space(self) -> str | None:
        if not self._take("@"):
            return None
        token = self._next("string", "the name of a space, in quotes")
        try:
            name = parse_value(self._source(token), limits=self._limits)
        except InvalidTemplate:
            name = None
        if not isinstance(name, str) or not name:
            raise mistake(self._text, token.start, "expected the name of a space, in quotes")
        return name

    def _take(self, wanted: str) -> Token | None:
        if not self._ahead:
            return None
        token = self._ahead[-1]
        return self._ahead.pop() if wanted == (token.text if token.sort == "group" else self._source(token)) else None

    def _next(self, sort: str, wanted: str) -> Token:
        if not self._ahead or self._ahead[-1].sort != sort:
            raise self._expected(wanted)
        return self._ahead.pop()

    def _source(self, token: Token) -> str:
        return self._text[token.start : token.end]

    def _expected(self, wanted: str) -> InvalidTemplate:
        at = self._ahead[-1].start if self._ahead else len(self._text.rstrip())
        return mistake(self._text, at, f"expected {wanted}")


def _named(text: str, written: list[_Written]) -> tuple[PartSyntax, ...]:
    labels = Counter(label.text for label, alias, _ in written if not alias)
    seen: Counter[str] = Counter()
    parts: dict[str, PartSyntax] = {}
    for label, alias, part in written:
        name = (alias or label).text
        if not alias:
            seen[name] += 1
            name += f"_{seen[name]}" if seen[name] > 1 else ""
        if name in parts:
            raise mistake(text, (alias or label).start, f"two parts are called {name}: rename one with as")
        parts[name] = part._replace(name=name, ambiguous=labels[name] > 1)
    return tuple(parts.values())


def _restated(error: InvalidTemplate, piece: str, text: str, start: int) -> InvalidTemplate:
    """An error about `piece`, which stands at `start` in `text`, with its caret under the whole."""
    complaint, *excerpt = str(error).split("\n")
    if len(excerpt) != 2:
        return mistake(text, start, complaint)
    line, caret = (each[2:] for each in excerpt)
    shown = "".join(char if char.isprintable() else " " for char in piece)
    return mistake(text, start + max(shown.find(line), 0) + offset_over(line, caret), complaint)
