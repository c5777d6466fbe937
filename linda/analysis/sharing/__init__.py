"""Whether code may change or leak the mutable fields of an event. What cannot be proved is `copied`.

`fields` describe the event in order, as in `[Field(None, IMMUTABLE), Field("rows", shape_of("list[float]"))]`.
"""

from linda.analysis.sharing.proofs import of_function, of_result
from linda.analysis.sharing.shapes import IMMUTABLE, UNKNOWN, Field, Shape, shape_of
from linda.analysis.sharing.terms import Callee, Resolver, Verdict

__all__ = ["IMMUTABLE", "UNKNOWN", "Callee", "Field", "Resolver", "Shape", "Verdict"]
__all__ += ["of_function", "of_result", "shape_of"]
