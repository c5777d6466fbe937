"""The words of a message selector. Its names and numbers are spelled as Java's are."""

import math
import re
import struct
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from linda.match.guard.parsing import refusal

LONG = 2**63

_KEYWORDS = frozenset(("NULL", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE"))
_BOOLEANS = {"TRUE": True, "FALSE": False}
_NAME_STARTS = frozenset(("Lu", "Ll", "Lt", "Lm", "Lo", "Nl", "Sc", "Pc"))  # letters, and the kin of $ and _
_NAME_PARTS = _NAME_STARTS | {"Nd", "Mn", "Mc", "Cf"}

_SPACE = re.compile(r"[ \t\f\r\n]*")
_TOKEN = re.compile(
    r"(?P<string>'(?:[^']|'')*+')"
    r"|(?P<number>0[xX](?:[pP][-+]|[\w.])*+|\.?[0-9](?:[eE][-+]|[\w.])*+)"
    r"|(?P<foreign>==|!=|--|/\*)"
    r"|(?P<mark><>|<=|>=|[-+*/=<>(),])"
)
_DIGITS, _HEX = r"[0-9](?:[0-9_]*[0-9])?", r"[0-9a-f](?:[0-9a-f_]*[0-9a-f])?"
_EXACT = {16: rf"0x({_HEX})l?", 2: r"0b([01](?:[01_]*[01])?)l?", 8: r"(0[0-7_]*[0-7])l?", 10: rf"(0|(?!0){_DIGITS})l?"}
_APPROXIMATE = re.compile(
    rf"((?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?{_DIGITS})?"
    rf"|0x(?:{_HEX}(?:\.(?:{_HEX})?)?|\.{_HEX})p[-+]?{_DIGITS})([fd]?)"
)
_LONGEST_NUMBER = 1100  # enough to write any double exactly
_ADVICE = {
    "==": "expected `=`: a selector has no `==`",
    "!=": "expected `<>`: a selector has no `!=`",
    "'": "expected a ' to close this string",
    '"': "expected single quotes around a string",
    "--": "a selector has no comments",
    "/*": "a selector has no comments",
}


class Token(NamedTuple):
    sort: str  # "name", "literal" or "end", else the keyword in capitals or the mark itself
    at: int
    value: Any = None


def tokens(text: str) -> Iterator[Token]:
    at = _past_space(text, 0)
    while at < len(text):
        token, end = _word(text, at) if unicodedata.category(text[at]) in _NAME_STARTS else _symbol(text, at)
        yield token
        at = _past_space(text, end)
    yield Token("end", len(text.rstrip()))


def _past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _word(text: str, at: int) -> tuple[Token, int]:
    end = next((i for i in range(at, len(text)) if unicodedata.category(text[i]) not in _NAME_PARTS), len(text))
    word = text[at:end]
    capitals = word.upper() if word.isascii() else word
    if capitals in _BOOLEANS:
        return Token("literal", at, _BOOLEANS[capitals]), end
    return Token(capitals, at) if capitals in _KEYWORDS else Token("name", at, word), end


def _symbol(text: str, at: int) -> tuple[Token, int]:
    found = _TOKEN.match(text, at)
    if not found or found[0] in _ADVICE:
        written = found[0] if found else text[at]
        raise refusal(text, at, _ADVICE.get(written, f"{written!r} is not part of a selector"))
    if found.lastgroup == "mark":
        return Token(found[0], at), found.end()
    if found.lastgroup == "string":
        return Token("literal", at, found[0][1:-1].replace("''", "'")), found.end()
    try:
        return Token("literal", at, _number(found[0].lower())), found.end()
    except OverflowError:
        raise refusal(text, at, "the number is out of range") from None
    except ValueError:
        raise refusal(text, at, "expected a number, written as in Java") from None


def _number(written: str) -> int | float:
    """An exact number may be LONG itself, which is in range only after a minus sign."""
    if len(written) > _LONGEST_NUMBER:
        raise OverflowError
    for base, pattern in _EXACT.items():
        if found := re.fullmatch(pattern, written):
            value = int(found[1].replace("_", ""), base)
            if value > (LONG if base == 10 else 2 * LONG - 1):
                raise OverflowError
            return value - 2 * LONG if base != 10 and value >= LONG else value
    return _approximate(written)


def _approximate(written: str) -> float:
    found = _APPROXIMATE.fullmatch(written)
    if not found or written.replace("_", "").isdigit():  # 09 is a bad octal number
        raise ValueError(written)
    digits = found[1].replace("_", "")
    value = float.fromhex(digits) if digits.startswith("0x") else float(digits)
    if found[2] == "f":
        (value,) = struct.unpack("<f", struct.pack("<f", value))
    if math.isinf(value):
        raise OverflowError
    return value
