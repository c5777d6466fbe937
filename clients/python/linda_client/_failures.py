"""Telling a job that failed from one that was interrupted, and describing it. Only a failure costs an attempt."""

import sys
import traceback
from typing import Any

from linda.errors import EvalError

_LONGEST = 16_000  # characters of an error
_CANCELLATIONS = {("greenlet", "GreenletExit"), ("trio", "Cancelled")}


def is_failure(error: BaseException) -> bool:
    """Whatever ends a job is its failure, unless it comes from outside or is an exit with status 0."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_failure, error.exceptions))
    if isinstance(error, SystemExit):
        return error.code not in (None, 0)
    if (asyncio := sys.modules.get("asyncio")) and isinstance(error, asyncio.CancelledError):
        try:
            task = asyncio.current_task()
        except RuntimeError:  # no loop is running, so it came out of one that the job ran
            return True
        return task is None or not task.cancelling()
    kind = type(error)
    return not (
        isinstance(error, KeyboardInterrupt | GeneratorExit) or (kind.__module__, kind.__name__) in _CANCELLATIONS
    )


def as_exception(error: BaseException) -> Exception:
    """The error as an `Exception`, since a subscription counts nothing else as a failure."""
    if isinstance(error, Exception):
        return error
    failure = RuntimeError(f"the handler ended with {error!r}")
    failure.__cause__ = error
    return failure


def cause_of(error: BaseException | str) -> str:
    """An error's traceback. If that is too long its messages are cut first, so that each keeps its type and place."""
    parts = traceback.format_exception(error) if isinstance(error, BaseException) else [str(error)]
    if len(parts) > 1 and sum(map(len, parts)) > _LONGEST:
        parts = [part if len(part) <= 4000 else f"{part[:2500]} … {part[-1400:]}" for part in parts]
    return _storable("".join(parts).rstrip() if isinstance(error, BaseException) else parts[0])


def message_of(error: BaseException) -> str:
    """An error's message, at a length that can be kept."""
    try:
        return _storable(str(error))
    except Exception:
        return "<exception str() failed>"


def type_name(kind: type) -> str:
    """An exception class's name, as a traceback prints it."""
    local = kind.__module__ in ("builtins", "__main__")
    return _storable(kind.__qualname__ if local else f"{kind.__module__}.{kind.__qualname__}")


def eval_error(text: str, cause: dict[str, Any]) -> EvalError:
    """The error of a failed eval, with as much of `type`, `message` and `traceback` as `cause` has."""
    error = EvalError(text)
    vars(error).update({name: cause[name] for name in ("type", "message", "traceback") if name in cause})
    return error


def _storable(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()
    if len(text) <= _LONGEST:
        return text
    from linda.wire.clipping import clipped

    return clipped(text)
