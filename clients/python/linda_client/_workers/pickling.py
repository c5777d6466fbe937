"""cloudpickle, made to accept annotations that name what only a type checker imports.

From Python 3.14 on such an annotation needs no quotes, and raises `NameError` when cloudpickle reads it.
"""

import io
import sys
from types import FunctionType
from typing import Any, ForwardRef

import cloudpickle


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    if sys.version_info >= (3, 14):

        def reducer_override(self, obj: Any) -> Any:
            """An annotation that cannot be evaluated is sent as text."""
            if isinstance(obj, ForwardRef):  # as in a dataclass's fields; it holds all of its module's variables
                return ForwardRef, (obj.__forward_arg__,)
            try:
                return super().reducer_override(obj)
            except NameError:
                if not isinstance(obj, FunctionType):
                    raise
            from annotationlib import Format, get_annotations

            annotate = obj.__annotate__
            obj.__annotations__ = get_annotations(obj, format=Format.STRING)
            try:
                return super().reducer_override(obj)
            finally:
                obj.__annotate__ = annotate
