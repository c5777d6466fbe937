"""Whether two words differ by a slip of the fingers.

Programs use families of labels on purpose: "ping" and "pong", "stage1" and "stage2", "worker-a" and "worker-b". So a
difference in digits is never a slip, nor is one letter for another, unless it is inside a long word.
"""

_SHORT, _LONG, _LONGEST = 3, 6, 200
_NO_SEPARATORS = str.maketrans("", "", "-_ ")


def is_slip(one: str, other: str) -> bool:
    """They differ in case and separators, and at most by a letter added, a letter changed or two letters swapped."""
    if one == other or not all(_SHORT <= len(word) <= _LONGEST for word in (one, other)):
        return False
    if _digits(one) != _digits(other):
        return False
    short, long = sorted((word.casefold().translate(_NO_SEPARATORS) for word in (one, other)), key=len)
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(short) != len(long):
        return short[at:] == long[at + 1 :]
    if short[at : at + 2] == long[at : at + 2][::-1]:
        return short[at + 2 :] == long[at + 2 :]
    return len(short) >= _LONG and 0 < at < len(short) - 1 and short[at + 1 :] == long[at + 1 :]


def _digits(word: str) -> list[str]:
    return [character for character in word if character.isdigit()]
