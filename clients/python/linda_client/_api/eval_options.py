"""The options of `eval` and `submit`, checked and put as the protocol wants them."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from linda.errors import InvalidRequest
from linda.limits import Limits
from linda_client._protocol.arguments import Duration, given, most_attempts, plain, positive, seconds, span
from linda_client._workers.jobs import qualified_name


class EvalOptions(TypedDict, total=False):
    """What `eval` and `submit` both take, besides `attempts`."""

    backoff: Duration
    retry_on: type[BaseException] | tuple[type[BaseException], ...] | None
    time_limit: Duration | None
    delay: Duration | None
    priority: float
    limit_key: Any
    at_once: int
    once: Any
    keep_for: Duration | None


def terms_of(caller: str, options: Mapping[str, Any], limits: Limits) -> dict[str, Any]:
    """The arguments of a request for these options. A default is left out, so that an old server is not shown it."""
    terms = {}
    for name, value in options.items():
        if name not in _READERS:
            known = ", ".join(each for each in _READERS if each != "ttl" or caller == "eval")
            raise InvalidRequest(
                f"{caller} has no option {name}=; it takes {known}. Arguments go in call(function, ...)"
            )
        if (value is not None or name == "attempts") and (term := _READERS[name](name, value, limits)) is not None:
            terms[name] = term
    return terms


def _attempts(name: str, value: Any, limits: Limits) -> Any:
    return given(attempts=most_attempts(value))[name]


def _pause(name: str, value: Any, limits: Limits) -> float | None:
    return span(name, value) or None


def _lifetime(name: str, value: Any, limits: Limits) -> float | None:
    return span(name, value)


def _limit(name: str, value: Any, limits: Limits) -> float | None:
    return seconds(name, value)


def _exceptions(name: str, value: Any, limits: Limits) -> list[str]:
    kinds = value if isinstance(value, tuple) else (value,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise InvalidRequest(f"retry_on takes an exception class, or a tuple of them, not {value!r:.80}")
    return [*map(qualified_name, kinds)]


def _priority(name: str, value: Any, limits: Limits) -> float | None:
    number = plain("priority=", value, limits)
    if type(number) not in (int, float) or not abs(number) < 2**62:
        raise InvalidRequest(f"priority must be a finite number, not {value!r:.80}")
    return number or None


def _key(name: str, value: Any, limits: Limits) -> Any:
    return plain(f"{name}=", value, limits)


def _at_once(name: str, value: Any, limits: Limits) -> int | None:
    return None if (number := positive(name, value)) == 1 else number


def _once(name: str, value: Any, limits: Limits) -> Any:
    if value is True:
        raise InvalidRequest('an eval cannot be its own key: give once= one, such as ("resize", 17)')
    return None if value is False else _key(name, value, limits)


_READERS: dict[str, Callable[[str, Any, Limits], Any]] = {
    "attempts": _attempts,
    "backoff": _pause,
    "retry_on": _exceptions,
    "time_limit": _limit,
    "delay": _pause,
    "priority": _priority,
    "limit_key": _key,
    "at_once": _at_once,
    "once": _once,
    "keep_for": _lifetime,
    "ttl": _limit,
}
