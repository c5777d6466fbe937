"""Saying why a template finds nothing: `explain`."""

from typing import Any

from linda_client._api.match import native_fields
from linda_client._api.operation import operation
from linda_client._api.queries import Params, Where, query_of
from linda_client._api.scope import Scope
from linda_client._io.connection import Steps


class Explaining(Scope):
    @operation
    def explain(self, *fields: Any, where: Where = None, params: Params = None) -> Steps[dict[str, Any]]:
        """The index that would serve a template, and the nearest misses with the field at which each fails."""
        answer = yield from self._ask("explain", query=query_of(fields, where, params, self._limits).wire)
        return dict(answer, misses=[miss | {"tuple": native_fields(miss["tuple"], {})} for miss in answer["misses"]])
