"""What a space may be called."""

import re

from linda.errors import InvalidRequest
from linda.wire.clipping import clip_repr

_SPACE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}(\.dead)?")  # the longest name has a dead space too


def check_space_name(name: object) -> str:
    if not (isinstance(name, str) and _SPACE_NAME.fullmatch(name)):
        raise InvalidRequest(
            f"{clip_repr(name, 250)} is not a space's name: "
            "use up to 200 of A-Z a-z 0-9 _ . - and do not start with . or -"
        )
    return name


def principal(space: str) -> str:
    """The space that this one goes with: `x` for `x.dead`, and for the server's own `x/backlog`."""
    name = space.partition("/")[0]
    while name.endswith(".dead"):
        name = name.removesuffix(".dead")
    return name
