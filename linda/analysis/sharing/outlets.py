"""Objects of a running program that only write out what they are given: Linda's spaces, and plain loggers.

A log record holds its arguments, and every filter, handler and formatter gets the record. A filter may redact them in
place, and a `MemoryHandler` keeps them. So a logger counts only while all of those are the library's own printers.
"""

import logging
from functools import cache
from typing import Any

from linda.analysis.sharing import library

_PRINTERS = {
    "logging": ("StreamHandler", "FileHandler", "NullHandler", "_StderrHandler"),
    "logging.handlers": ("RotatingFileHandler", "TimedRotatingFileHandler", "WatchedFileHandler"),
}
_ON_THE_WAY = "_log", "makeRecord", "handle", "callHandlers"  # error trackers patch these, to collect the records
_CLIENTS = "linda_client._sync", "linda_client.aio"


def outlet(target: Any, method: str) -> str | None:
    """The library's name for this method of the object, if calling it now would neither change nor keep anything."""
    if target is logging:
        return outlet(logging.root, method) if _is_original(logging, method) else None
    if type(target) in (logging.Logger, logging.RootLogger):
        original = all(_is_original(target, name) for name in (method, *_ON_THE_WAY))
        return library.LOGGING.get(method) if original and _only_prints(target) else None
    return library.WRITING.get(method) if _is_ours(target, "Space") and _unpatched(target) else None


def outlet_of_space(client: object, method: str) -> str | None:
    """The same for any space that `client.space` gives."""
    return library.WRITING.get(method) if _is_ours(client, "Client") and _unpatched(client) else None


def _is_original(owner: object, name: str) -> bool:
    return getattr(getattr(owner, name, None), "__globals__", None) is vars(logging)


def _is_ours(target: object, name: str) -> bool:
    return type(target).__module__ in _CLIENTS and type(target).__name__ == name


def _unpatched(target: object) -> bool:
    """No attribute of the instance hides a method."""
    cls: type = type(target)
    return _methods(cls).isdisjoint(getattr(target, "__dict__", ()))


@cache
def _methods(cls: type) -> frozenset[str]:
    return frozenset(name for name in dir(cls) if callable(getattr(cls, name, None)))


def _only_prints(logger: logging.Logger) -> bool:
    if logger.filters or logging.getLogRecordFactory() is not logging.LogRecord:
        return False
    chain = [logger]
    while chain[-1].propagate and (parent := chain[-1].parent):
        chain.append(parent)
    handlers = [handler for each in chain for handler in each.handlers] or filter(None, [logging.lastResort])
    return all(map(_prints, handlers))


def _prints(handler: logging.Handler) -> bool:
    cls, formatter = type(handler), handler.formatter
    if cls.__name__ not in _PRINTERS.get(cls.__module__, ()) or handler.filters or not _unpatched(handler):
        return False
    return formatter is None or (type(formatter) is logging.Formatter and _unpatched(formatter))
