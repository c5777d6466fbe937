"""Whether code may change or leak the mutable fields of an event. What cannot be proved is `copied`.

`fields` describe the event in order, as in `[Field(None, IMMUTABLE), Field("rows", shape_of("list[float]"))]`.
"""

import ast
from collections.abc import Sequence

from linda.analysis.sharing.shapes import IMMUTABLE, UNKNOWN, Field, Shape, event_shape, shape_of
from linda.analysis.sharing.terms import Callee, Resolver, Verdict

__all__ = ["IMMUTABLE", "UNKNOWN", "Callee", "Field", "Resolver", "Shape", "Verdict"]
__all__ += ["of_function", "of_result", "shape_of"]


def of_function(callee: Callee, fields: Sequence[Field], *, by_name: bool = False) -> Verdict:
    """For a callback, which takes the whole event; or, `by_name`, for a handler that takes the named fields."""
    return _by_type(fields)


def of_result(
    scope: ast.AST, call: ast.expr, fields: Sequence[Field], resolve: Resolver, *, many: bool = False
) -> Verdict:
    """For what a function or module does with the result of `call`.

    That is a match, or a claim on one; or, if `many`, a list, a loop or a subscription that gives them.
    """
    return _by_type(fields)


def _by_type(fields: Sequence[Field]) -> Verdict:
    if event_shape(fields).mutable:
        return Verdict("copied", "a field is mutable")
    return Verdict("immutable", "no field can be mutable")
