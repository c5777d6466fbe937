"""Rights on spaces, by glob.

A message declares the right that it needs on its `space`, and that is checked before its handler runs. A handler that
reaches further checks the other spaces through `State.reach`. Whatever a client names by an id of its own choosing is
put under its token's prefix, so no other token can reach its retries, holds or evaluators.
"""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from linda.errors import Unauthorized
from linda.wire.names import principal
from linda.wire.rights import Right

EVERY_SPACE = "*"
_REMEMBERED = 10_000


class Grant:
    """The rights of one token."""

    def __init__(self, name: str, prefix: str, rights: Sequence[tuple[str, Right]]) -> None:
        self.name, self.prefix = name, prefix
        self._rights = rights
        self._known: dict[str, Right] = {}
        self.is_total = (EVERY_SPACE, Right.ADMIN) in rights

    def on(self, space: str) -> Right:
        """The right on a space, which is also that on its dead tuples. No glob but `*` gives one on `EVERY_SPACE`."""
        if (right := self._known.get(space)) is None:
            names = () if space == EVERY_SPACE else (space, principal(space))
            fitting = (
                right
                for glob, right in self._rights
                if glob == EVERY_SPACE or any(fnmatchcase(name, glob) for name in names)
            )
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            right = self._known[space] = max(fitting, default=Right.NONE)
        return right

    def require(self, right: Right, space: str) -> None:
        """Raise `Unauthorized` unless it has this right on the space."""
        if not self.is_total and self.on(space) < right:
            where = "every space" if space == EVERY_SPACE else repr(space)
            raise Unauthorized(
                f"the token {self.name!r} has no {right} right on {where}; "
                f"`linda token create NAME --{right} GLOB` makes one that has"
            )

    def has_all(self, right: Right, spaces: Iterable[str]) -> bool:
        """Whether it has this right on each of the spaces."""
        return self.is_total or all(self.on(space) >= right for space in spaces)

    def require_all(self, right: Right, spaces: Iterable[str], user: str) -> None:
        """Like `require`, for spaces that somebody else's `user` uses. The error does not name them."""
        if not self.has_all(right, spaces):
            raise Unauthorized(f"{user} also uses a space on which the token {self.name!r} has no {right} right")

    def readable(self, spaces: Iterable[str]) -> list[str]:
        """Those of the spaces that it may read."""
        return [space for space in spaces if self.is_total or self.on(space) >= Right.READ]


OPEN = Grant("", "", [(EVERY_SPACE, Right.ADMIN)])
"""Of everyone, on a server without tokens."""
