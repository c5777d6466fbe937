"""The shell's variables and declared types, and the reading of phrases that use them.

Only the variables that a phrase needs go to the server. So `?n` can bind again, and a guard's `n` then means the new
formal and not the old variable.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from linda.limits import DEFAULT_LIMITS, UNLIMITED
from linda.match.guard.expression import parse_expression
from linda.match.join.parts import PartSyntax, parse_parts
from linda.match.template.form import Form, Template
from linda.match.template.notation import parse_template, parse_tuple
from linda.match.values.native import canonical
from linda_client import Match, expr, pattern, template
from linda_shell.tokens import Phrase

_FOR_VALUES = DEFAULT_LIMITS._replace(text_bytes=DEFAULT_LIMITS.request_bytes)  # what `print` shows must read back


class Sought(NamedTuple):
    """A template for the client, and its form, which is None if it was left out."""

    template: Any
    form: Form | None


class Variables:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._types: dict[str, str] = {}

    def assign(self, name: str, value: Phrase) -> None:
        self.values[name] = self.value(value)

    def declare(self, name: str, kind: Phrase) -> None:
        parse_template(f"(?{name}:{kind.text})")
        self._types[name] = kind.text

    def bind(self, formals: Iterable[str], match: Match) -> dict[str, Any]:
        """A formal is None if the event lacks it, as one that a group stored under an earlier template may."""
        bindings = {name: canonical(getattr(match, name, None), UNLIMITED) for name in formals}
        self.values.update(bindings)
        return bindings

    def value(self, phrase: Phrase) -> Any:
        return parse_expression(phrase.text, _FOR_VALUES).evaluate(self.values)

    def fields(self, phrase: Phrase) -> tuple[Any, ...]:
        return parse_tuple(phrase.text, self.values)

    def active_fields(self, phrase: Phrase) -> tuple[Any, ...]:
        """The fields of an eval, with all but plain literals and variables left for the server to compute."""
        self._form(phrase)  # refuses what is not shaped like a tuple
        label = [phrase.tokens[0].text] if phrase.tokens[0].kind == "name" else []
        return *label, *map(self._active, phrase.fields())

    def template(self, phrase: Phrase) -> Sought:
        """The template, with the declared types written in. An empty phrase matches every tuple."""
        if not phrase.tokens:
            return Sought(template("(...)"), None)
        form = self._form(phrase)
        return Sought(template(self._typed(phrase), **self.named(form.parameters)), form)

    def pattern(self, phrase: Phrase) -> tuple[Any, tuple[PartSyntax, ...]]:
        """The pattern for the client, with the declared types written in, and its parts."""
        parts = parse_parts(phrase.text, self.values)
        needed = {name for part in parts for name in parse_template(part.text, self.values).parameters}
        return pattern(self._typed(phrase), **self.named(needed)), parts

    def parameters(self, phrases: Iterable[Phrase], hidden: Iterable[str]) -> dict[str, Any]:
        """The variables that guards or aggregates mention, but for those that the statement's own names hide."""
        return self.named({word for phrase in phrases for word in phrase.words} - {*hidden, "meta", "prev", "last"})

    def row_template(self, phrase: Phrase) -> Template:
        """A template to be filled here. A label alone stands for that label and any further fields."""
        if phrase.tokens[-1].text != ")":
            return parse_template("(label, ...)").resolve({"label": self.value(phrase)})
        return parse_template(self._typed(phrase), self.values).resolve(self.values)

    def named(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of `names` that are set, with their values."""
        return {name: self.values[name] for name in names if name in self.values}

    def _typed(self, phrase: Phrase) -> str:
        formals, types = phrase.untyped_formals, self._types
        return phrase.rewritten({at: f"{name}:{types[name]}" for at, name in formals.items() if name in types})

    def _form(self, phrase: Phrase) -> Form:
        return parse_template(phrase.text, self.values)

    def _active(self, field: Phrase) -> Any:
        if len(field.tokens) == 1:
            return self.value(field)
        return expr(field.text, **self.named(parse_expression(field.text).names))
