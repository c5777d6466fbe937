"""The public names that are the same in the sync and the asyncio client."""

from linda.errors import (
    EvalError,
    InvalidGuard,
    InvalidRequest,
    InvalidTemplate,
    InvalidValue,
    LeaseLost,
    LimitExceeded,
    LindaError,
    OutcomeUnknown,
    Overflow,
    SchemaError,
    SpaceFull,
    StoreError,
    Timeout,
    Unauthorized,
    Unavailable,
)
from linda.match.template.formals import ANY, formal, template
from linda.match.values.adapters import register_record
from linda.match.values.canonical import Record
from linda_client._api.handles import result_of
from linda_client._api.match import Match, Meta
from linda_client._api.patterns import pattern, selector, siena
from linda_client._sinks.sink import Sink, independent, local, on
from linda_client._warnings import LindaWarning
from linda_client._workers.current import current_job
from linda_client._workers.jobs import call, expr

__all__ = [
    "ANY",
    "EvalError",
    "InvalidGuard",
    "InvalidRequest",
    "InvalidTemplate",
    "InvalidValue",
    "LeaseLost",
    "LimitExceeded",
    "LindaError",
    "LindaWarning",
    "Match",
    "Meta",
    "OutcomeUnknown",
    "Overflow",
    "Record",
    "SchemaError",
    "Sink",
    "SpaceFull",
    "StoreError",
    "Timeout",
    "Unauthorized",
    "Unavailable",
    "call",
    "current_job",
    "expr",
    "formal",
    "independent",
    "local",
    "on",
    "pattern",
    "register_record",
    "result_of",
    "selector",
    "siena",
    "template",
]
