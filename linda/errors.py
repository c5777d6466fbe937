"""Every error that Linda raises. Each has a stable `code`, which is how it crosses the wire."""

from functools import cached_property
from typing import ClassVar


class LindaError(Exception):
    """The root of Linda's errors."""

    code: ClassVar[str] = "error"
    _status: ClassVar[int] = 500


class InvalidRequest(LindaError, ValueError):
    """A request is malformed, or one of its options makes no sense."""

    code, _status = "invalid_request", 400


class InvalidValue(LindaError, ValueError):
    """A field could not come back equal and of the same type."""

    code, _status = "invalid_value", 400


class InvalidTemplate(LindaError, ValueError):
    """A template does not parse, or asks for what no tuple can have."""

    code, _status = "invalid_template", 400


class InvalidGuard(LindaError, ValueError):
    """A guard does not parse, uses an unknown name, or cannot be translated."""

    code, _status = "invalid_guard", 400


class SchemaError(LindaError):
    """A tuple disagrees with the event class advertised for its label."""

    code, _status = "schema_error", 422


class LimitExceeded(LindaError):
    """Something is larger than a limit of the server allows."""

    code, _status = "limit_exceeded", 413


class Timeout(LindaError, TimeoutError):
    """A wait ended with nothing. Nothing was removed."""

    code, _status = "timeout", 408


class SpaceFull(LindaError):
    """The space is at its capacity, or the server at its memory limit."""

    code, _status = "space_full", 429


class LeaseLost(LindaError):
    """The transaction is over: what it held has gone back, and what it wrote is discarded."""

    code, _status = "lease_lost", 409


class Overflow(LindaError):
    """A subscription missed events: `missed` of them, or an unknown number if that is None."""

    code, _status = "overflow", 409

    def __init__(self, message: str, missed: int | None = None) -> None:
        super().__init__(message)
        self.missed = missed


class EvalError(LindaError):
    """An eval failed, was cancelled, or is unknown. Its text holds the remote traceback.

    `type`, `message` and `traceback` are those of the exception that ended the eval. If none did, they are this error's
    own type and text, and "".
    """

    code, _status = "eval_error", 422
    type = "linda.errors.EvalError"
    traceback = ""

    @cached_property
    def message(self) -> str:
        return str(self)


class Unauthorized(LindaError):
    """The token is missing or wrong, or has too few rights."""

    code, _status = "unauthorized", 403


class StoreError(LindaError):
    """The store could not make the operation durable, so it did not happen."""

    code, _status = "store_error", 507


class Unavailable(LindaError):
    """The server could not be reached. The operation did not happen."""

    code, _status = "unavailable", 503


class OutcomeUnknown(LindaError):
    """The server stayed away after the request was sent. The operation may have happened."""

    code, _status = "outcome_unknown", 504


_BY_CODE = {kind.code: kind for kind in LindaError.__subclasses__()}


def error_from(code: str, message: str) -> LindaError:
    """Rebuild an error that crossed the wire. A code from a newer server becomes the root class."""
    return _BY_CODE.get(code, LindaError)(message)


def http_status(error: LindaError) -> int:
    return error._status
