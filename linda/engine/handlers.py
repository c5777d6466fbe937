"""The modules that handle requests. Importing one is what enters its handlers in the table."""

from linda.engine import (  # noqa: F401
    browsing,
    cancelling,
    evals,
    grouping,
    inspecting,
    presence,
    publishing,
    subscribing,
    surveying,
    taking,
    transactions,
    working,
    writing,
)
from linda.engine.state import HANDLERS

__all__ = ["HANDLERS"]
