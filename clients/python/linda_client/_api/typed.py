"""Decorators for the operations whose results take their types from a template, each named for what it gives.

They differ from `operation` and `opening` only to type checkers, which read `typed.pyi` in place of this file.
"""

from collections.abc import Callable
from typing import Any

from linda_client._api.operation import opening, operation

match = match_or_none = matches = operation
claim = hold = subscription = opening


def claims(method: Callable[..., Any]) -> Callable[..., Any]:
    """Name the loop's type for `help`."""
    method.__annotations__ = method.__annotations__ | {"return": "Iterator[Claim] | AsyncIterator[Claim]"}
    return method
