"""Telling a job that failed from one that was interrupted. Only a failure costs an attempt."""

import sys
import traceback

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
    text = "".join(traceback.format_exception(error)).rstrip() if isinstance(error, BaseException) else str(error)
    return text[-16_000:].encode(errors="backslashreplace").decode()
