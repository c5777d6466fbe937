"""`like` and `matches`. Both run on RE2, whose time is linear in the text whatever the pattern."""

import re
from functools import lru_cache
from typing import Any

from linda.match.guard.budget import Budget, Malformed, Unknown
from linda.match.values.canonical import type_name

_MEMORY = 1 << 20  # of one compiled pattern; it also bounds the time that compiling takes
_UNITS_PER_CHARACTER = 4
_UNITS_PER_CLASS = 500  # `\pL` alone is hundreds of ranges
_UNITS_FOR_FAILURE = 10_000  # a pattern may fill all its memory before it is refused
_STEPS_PER_UNIT = 128  # at worst, every instruction of a pattern runs on every byte
_WILDCARDS = {"*": ".*", "?": "."}


def regex(budget: Budget, pattern: Any) -> Any:
    source = _text(pattern)
    classes = source.count("\\p") + source.count("\\P")
    budget.charge(20 + len(source) * _UNITS_PER_CHARACTER + classes * _UNITS_PER_CLASS)
    compiled = _compile(source)
    # The size is known only now, so it is paid even if that leaves nothing for the next pattern.
    budget.charge(min(_UNITS_FOR_FAILURE if isinstance(compiled, str) else compiled.programsize, budget.left))
    if isinstance(compiled, str):
        raise Malformed(f"bad pattern: {compiled!r}")
    return compiled


def glob(budget: Budget, pattern: Any) -> Any:
    """`*` is any run of characters and `?` any one. A backslash makes the next character stand for itself."""
    budget.charge(len(_text(pattern)))
    pieces = (_WILDCARDS.get(piece) or _quote(piece[-1]) for piece in re.findall(r"(?s)\\?.", pattern))
    return regex(budget, r"(?s)\A" + "".join(pieces) + r"\z")


def found(budget: Budget, text: Any, compiled: Any) -> bool:
    budget.charge_bytes(len(_text(text)))
    encoded = text.encode()
    budget.charge(4 + len(encoded) * compiled.programsize // _STEPS_PER_UNIT)
    return compiled.search(encoded) is not None


def _text(value: Any) -> str:
    if type(value) is not str:
        raise Unknown(f"a pattern and what it is tried on must be str, not {type_name(value)}")
    return value


def _quote(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


@lru_cache(maxsize=64)
def _compile(source: str) -> Any:
    """The compiled pattern, or what is wrong with it."""
    import re2

    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = _MEMORY, False, True
    try:
        return re2.compile(source.encode(), options)
    except re2.error as error:
        reason = error.args[0]
        return (reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason))[:120]
