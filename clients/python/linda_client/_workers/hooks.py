"""The user's `setup` and `around`: finding them, checking them, and sending them to an evaluator's process."""

import inspect
from collections.abc import Callable
from typing import Any

from linda.errors import InvalidRequest
from linda_client._workers import jobs


def check(option: str, hook: Any) -> None:
    """Refuse what cannot be this hook, as far as that shows without importing anything."""
    if isinstance(hook, str):
        module, colon, name = hook.partition(":")
        if not (colon and all(part.isidentifier() for part in f"{module}.{name}".split("."))):
            raise InvalidRequest(f"{option} takes module:function, such as tasks:{option.strip('-')}, not {hook!r}")
    elif hook is not None and not (option.endswith("around") and _is_manager(hook)):
        if not callable(hook):
            raise InvalidRequest(f"{option} takes a function, not {hook!r:.80}")
        if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
            raise InvalidRequest(f"{option} was given a generator; around takes one under contextlib.contextmanager")
        try:
            inspect.signature(hook).bind()
        except TypeError as error:
            raise InvalidRequest(f"{option} is called with no arguments, but is {error}") from None
        except ValueError:
            pass  # a built-in that does not tell its signature


def pack(option: str, hook: Any) -> Any:
    """A hook as JSON can carry it: its name, or its pickle in a list."""
    if hook is None or isinstance(hook, str):
        return hook
    from linda_client._workers.pickling import dumps

    try:
        return [dumps(hook).hex()]
    except Exception as error:
        raise InvalidRequest(f"{option} cannot be sent to an evaluator: {error}") from None


def find(option: str, hook: Any) -> Any:
    """The hook itself, whether it was named, packed or given as it is."""
    if isinstance(hook, list):
        import pickle

        hook = pickle.loads(bytes.fromhex(hook[0]))
    elif isinstance(hook, str):
        module, _, name = hook.partition(":")
        hook = jobs.load(module, [name, [], {}], None, True)[0]
        if hook is None or isinstance(hook, str):
            raise InvalidRequest(f"{option} takes a function, not {hook!r:.80}")
    check(option, hook)
    return hook


def find_around(hook: Any) -> Callable[[], Any]:
    """What gives the context manager for each job. It is called once here, to see that it does."""
    around: Callable[[], Any] = find("around", hook)
    if _is_manager(around):
        return lambda: around
    try:
        sample = around()
    except Exception:
        return around  # it may need a job
    if not _is_manager(sample):
        if inspect.iscoroutine(sample):
            sample.close()
        raise InvalidRequest(f"it must give a context manager, and gave {type(sample).__name__}")
    return around


def _is_manager(thing: Any) -> bool:
    return hasattr(type(thing), "__enter__") or hasattr(type(thing), "__aenter__")
