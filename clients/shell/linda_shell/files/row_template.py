"""The template after `as`, which makes a tuple of each row: actuals are put in, and formals are filled."""

from collections.abc import Sequence
from typing import Any

from linda.match.template.form import Template
from linda.match.template.kinds import Kind
from linda_shell.grammar import InvalidStatement


class RowTemplate:
    def __init__(self, template: Template) -> None:
        form = template.form
        self._template = template
        self._actuals = list(zip(form.positions, template.actuals, strict=True))
        self._slots = [at for at in range(form.arity) if at not in form.positions]
        names = {path[0]: name for name, path in form.paths.items() if len(path) == 1}
        self.formals = [names.get(at) for at in self._slots]  # None for one that has no name
        self.names = [name for name in self.formals if name]
        self.all_named = len(self.names) == len(self._slots) > 0 and not form.open
        kinds = {path[0]: kind for path, kind in form.checks if len(path) == 1}
        self._kinds = [kinds.get(at) for at in self._slots]

    def kind(self, slot: int) -> Kind | None:
        return self._kinds[slot] if slot < len(self._kinds) else None

    def fill(self, values: Sequence[Any]) -> tuple[Any, ...]:
        wanted = len(self._slots)
        if len(values) < wanted or (len(values) > wanted and not self._template.form.open):
            raise InvalidStatement(f"there are {len(values)} values for the {wanted} formals of {self._template}")
        fields = list(values)
        for position, actual in self._actuals:
            fields.insert(position, actual)
        filled = tuple(fields)
        if not self._template.matches(filled) and (miss := self._template.miss(filled)):
            raise InvalidStatement(miss.message)
        return filled
