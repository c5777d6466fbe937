"""Whether code may change or leak the mutable fields of an event. What cannot be proved is `copied`.

`fields` describe the event in order, as in `[Field(None, IMMUTABLE), Field("rows", shape_of("list[float]"))]`.
"""

from linda.analysis.sharing.flow import of_function, of_result
from linda.analysis.sharing.terms import IMMUTABLE, UNKNOWN, Callee, Field, Resolver, Shape, Verdict, shape_of

__all__ = ["IMMUTABLE", "UNKNOWN", "Callee", "Field", "Resolver", "Shape", "Verdict"]
__all__ += ["of_function", "of_result", "shape_of"]
