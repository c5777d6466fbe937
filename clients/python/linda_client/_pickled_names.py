"""The names by which pickles know the client's classes and functions.

A pending eval's pickle names what it refers to by module and qualified name, and released workers read new pickles too.
So those names are part of the stored format, and stay as they were released wherever the code moves.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

from linda.match import formals
from linda_client._api import match, patterns
from linda_client._api.handles import BaseHandle
from linda_client._api.space import BaseSpace
from linda_client._io import settings
from linda_client._sinks import sink
from linda_client._sinks.client import SinkClient
from linda_client._workers import jobs

# The released module, the released class if these are methods, where they are now, and their names.
_RELEASED = [
    ("linda.match.formals", "", formals, "TextTemplate formal template _Any"),
    ("linda_client._active", "", jobs, "call expr Expression FunctionCall"),
    ("linda_client._claiming", "Claiming", BaseSpace, "claim claims hold"),
    ("linda_client._client", "BaseClient", SinkClient, "attach detach flush groups space spaces"),
    ("linda_client._evaluating", "BaseHandle", BaseHandle, "cancel result"),
    ("linda_client._evaluating", "Evaluating", BaseSpace, "eval evaluators handle"),
    ("linda_client._events", "Events", BaseSpace, "advertise advertised publish publish_many request"),
    ("linda_client._events", "Events", BaseSpace, "subscribe subscriptions unsubscribe"),
    ("linda_client._match", "", match, "Match Meta _rebuild"),
    ("linda_client._patterns", "", patterns, "Filter Pattern pattern selector siena _joined"),
    ("linda_client._reading", "Reading", BaseSpace, "in_ in_any in_many inp rd rd_any rd_many rdp count wait_empty"),
    ("linda_client._reading", "Reading", BaseSpace, "configure drop explain holders stats waiters"),
    ("linda_client._settings", "", settings, "Settings"),
    ("linda_client._sinks", "", sink, "Local Sink independent local on"),
    ("linda_client._sinks", "Sink", sink.Sink, "next"),
    ("linda_client._writing", "Writing", BaseSpace, "collect copy_collect forget out out_many"),
]


def keep_released_names() -> None:
    """Give each its released name, and make that name importable."""
    for path, owner, home, names in _RELEASED:
        module = sys.modules.setdefault(path, ModuleType(path))
        module.__spec__ = module.__spec__ or ModuleSpec(path, None)
        holder = vars(module).setdefault(owner, SimpleNamespace()) if owner else module
        for name in names.split():
            thing = getattr(home, name)
            thing.__module__, thing.__qualname__ = path, f"{owner}.{name}" if owner else name
            setattr(holder, name, thing)
