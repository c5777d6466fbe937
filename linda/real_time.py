"""Keeping Linda on the real time, in a process whose tests fake it with freezegun or time-machine.

Timeouts and leases must run on, and a tuple must not expire because a test has jumped to another year. time-machine
changes only the system's clock, and has a way round that. freezegun replaces every clock, and the classes `date` and
`datetime`, wherever `dir` shows them in a module.
"""

import sys
import time as time_module
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import time as system_time
from types import ModuleType
from typing import Any

_PACKAGES = ("linda.", "linda_client.")
_FAKES = {"fake_time": "real_time", "fake_monotonic": "real_monotonic"}
_FAKE_CLASSES = {"FakeDate": "real_date", "FakeDatetime": "real_datetime"}


def time() -> float:
    """The time by the system's clock, wherever time-machine has travelled to."""
    if (hatch := getattr(sys.modules.get("time_machine"), "escape_hatch", None)) and hatch.is_travelling():
        return float(hatch.time.time())
    return system_time()


def real_class(kind: type) -> type:
    """The class that one of freezegun's stands in for. Any other is itself."""
    if kind.__module__ == "freezegun.api" and kind.__name__ in _FAKE_CLASSES:
        kind = getattr(sys.modules[kind.__module__], _FAKE_CLASSES[kind.__name__])
    return kind


@contextmanager
def shielded_imports(always: bool = False) -> Iterator[None]:
    """Put Linda's modules beyond freezegun's reach for good: those loaded already, and those that the block imports.

    Unless it is to do so `always`, it does nothing in a process that has not imported freezegun.
    """
    if not (always or "freezegun" in sys.modules):
        yield
        return
    import datetime

    api = sys.modules.get("freezegun.api")
    reals = {id(getattr(api, fake)): getattr(api, real) for fake, real in (_FAKES | _FAKE_CLASSES).items() if api}
    frozen = [(module, _thaw(module, reals)) for module in (time_module, datetime)]
    for module in _ours():
        _thaw(module, reals)
    try:
        yield
    finally:
        for module, fakes in frozen:
            vars(module).update(fakes)
    hidden = {
        id(each) for each in (*reals.values(), system_time, time_module.monotonic, datetime.date, datetime.datetime)
    }
    for module in _ours():
        vars(module)["__dir__"] = partial(_names, module, hidden)


def shield() -> None:
    """The same, for the modules that are loaded already."""
    with shielded_imports():
        pass


def _ours() -> list[ModuleType]:
    return [module for name, module in list(sys.modules.items()) if name.startswith(_PACKAGES)]


def _thaw(module: ModuleType, reals: dict[int, Any]) -> dict[str, Any]:
    """Give a module the real things in place of its fakes, and return those."""
    fakes = {name: value for name, value in vars(module).items() if id(value) in reals}
    vars(module).update({name: reals[id(fake)] for name, fake in fakes.items()})
    return fakes


def _names(module: ModuleType, hidden: set[int]) -> list[str]:
    return [name for name, value in list(vars(module).items()) if id(value) not in hidden]
