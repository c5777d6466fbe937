"""The operations of a space that write tuples."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import is_not
from time import monotonic
from typing import Any

from linda.errors import InvalidRequest, InvalidValue
from linda.match.native import canonical_fields, canonical_many
from linda.wire import cbor
from linda_client._asking import Params, Template, Where, given, plain, query_of, unwrapped, whole_query
from linda_client._scope import Scope
from linda_client._settings import seconds
from linda_client._steps import Steps, operation
from linda_client._transaction import warn_of_bypass

_PLAIN = None, None, False, None, None, None, None, None, None, None  # the options of an `out` that has none
_GULP = 1000  # tuples converted at a time


class Writing(Scope):
    @operation
    def out(
        self,
        *fields: Any,
        ttl: float | None = None,
        delay: float | None = None,
        ephemeral: bool = False,
        replace: Template | None = None,
        unless: Template | None = None,
        where: Where = None,
        params: Params = None,
        once: Any = None,
        once_for: float | None = None,
        timeout: float | None = None,
    ) -> Steps[bool]:
        """Add a tuple. Returns False, and adds nothing, if `unless` has a match or the `once` key was used before."""
        args: dict[str, Any] = {"tuples": [list(cbor.pack_fields(canonical_fields(unwrapped(fields), self._limits)))]}
        options = ttl, delay, ephemeral, replace, unless, where, params, once, once_for, timeout
        if any(map(is_not, options, _PLAIN)):
            args |= self._terms(*options)
        if self._tx is None:
            warn_of_bypass(self._client, self.name)
        result = yield self._request("out", args)
        return bool(result and result[0])

    @operation
    def out_many(
        self,
        tuples: Iterable[Iterable[Any]],
        *,
        ttl: float | None = None,
        delay: float | None = None,
        ephemeral: bool = False,
        replace: Template | None = None,
        unless: Template | None = None,
        where: Where = None,
        params: Params = None,
        once: Any = None,
        once_for: float | None = None,
        timeout: float | None = None,
    ) -> Steps[int]:
        """Add tuples, and return how many were added: all or none, up to the request limit or the capacity.

        `once` is True or a function of the tuple, to give each its own key. Any other `once`, like `replace` and
        `unless`, applies once, to the whole batch.
        """
        key_of, once = (once, False) if callable(once) else (None, once)
        terms = self._terms(ttl, delay, ephemeral, replace, unless, where, params, once, once_for, timeout)
        if self._tx is None:
            warn_of_bypass(self._client, self.name)
        added, deadline = 0, monotonic() + terms.get("timeout", 0)
        for rows, keys in self._pieces(tuples, key_of, len(cbor.dumps(terms))):
            start, most = 0, max(len(rows), 1)
            while start < len(rows) or (not rows and "replace" in terms):
                piece = {"tuples": rows[start : start + most]} | ({"keys": keys[start : start + most]} if keys else {})
                result = yield self._request("out", terms | piece)
                if result is None:
                    return 0
                added, start, most = added + result[0], start + result[1], result[1]
                terms = {name: value for name, value in terms.items() if name not in ("replace", "unless", "once")}
                if "timeout" in terms:
                    terms["timeout"] = max(deadline - monotonic(), 0)
        return added

    @operation
    def collect(self, dest: "Scope | str", *fields: Any, where: Where = None, params: Params = None) -> Steps[int]:
        """Move all matches to another space, atomically. Returns how many."""
        return (yield from self._collect(dest, fields, where, params, copy=False))

    @operation
    def copy_collect(self, dest: "Scope | str", *fields: Any, where: Where = None, params: Params = None) -> Steps[int]:
        """Copy all matches to another space, atomically. Returns how many."""
        return (yield from self._collect(dest, fields, where, params, copy=True))

    @operation
    def forget(self, key: Any) -> Steps[bool]:
        """Release a `once` key. Returns whether it was in use."""
        if key is None:
            raise InvalidRequest("None is no `once` key")
        return bool((yield from self._ask("forget", key=plain("the key", key, self._limits))))

    def _collect(self, dest: Any, fields: tuple[Any, ...], where: Where, params: Params, copy: bool) -> Steps[int]:
        if isinstance(dest, Scope) and dest._client.url != self._client.url:
            raise InvalidRequest(f"collect works within one server, but {dest!r} is not at {self._client.url}")
        target = given(dest=dest.name if isinstance(dest, Scope) else dest, copy=copy)
        query = query_of(fields, where, params, self._limits).wire
        return int((yield self._request("collect", {"query": query} | target)))

    def _terms(
        self,
        ttl: float | None,
        delay: float | None,
        ephemeral: bool,
        replace: Template | None,
        unless: Template | None,
        where: Where,
        params: Params,
        once: Any,
        once_for: float | None,
        timeout: float | None,
    ) -> dict[str, Any]:
        times = {"ttl": ttl, "delay": delay, "once_for": once_for, "timeout": timeout}
        terms = given(ephemeral=ephemeral or None, **{name: seconds(name, value) for name, value in times.items()})
        for option, template in (("replace", replace), ("unless", unless)):
            if template is not None:
                terms[option] = whole_query(f"{option}=", template, where, params, self._limits).wire
        if where is not None and replace is None and unless is None:
            raise InvalidRequest("where= narrows the template of replace= or unless=, and there is neither")
        if once is True:
            terms["keys"] = True
        elif once is None and once_for is not None:
            raise InvalidRequest("once_for= is how long a once= key is kept, and there is no once=")
        elif once is not None and once is not False:
            terms["once"] = plain("once=", once, self._limits)
        return terms

    def _pieces(
        self, tuples: Iterable[Any], key_of: Callable[[Any], Any] | None, reserved: int
    ) -> Iterator[tuple[list[Any], list[Any]]]:
        """The tuples and their keys, in the fewest pieces that each fit in a request."""
        room = self._connection.protocol.room - reserved - len(self.name) - 100
        rows: list[Any] = []
        keys: list[Any] = []
        left = room
        for more, more_keys, size in self._measured(tuples, key_of, room):
            if size > left and rows:
                yield rows, keys
                rows, keys, left = [], [], room
            rows += more
            keys += more_keys
            left -= size
        yield rows, keys

    def _measured(
        self, tuples: Iterable[Any], key_of: Callable[[Any], Any] | None, room: int
    ) -> Iterator[tuple[list[Any], list[Any], int]]:
        """Runs of tuples with their keys and size. A run is a single tuple where sizes are near a limit."""
        limits, first = self._limits, 0
        if isinstance(tuples, str | bytes) or not isinstance(tuples, Iterable):
            raise InvalidValue(f"out_many takes an iterable of tuples, not {type(tuples).__name__}")
        source = iter(tuples)
        while gulp := list(islice(source, _GULP)):
            rows: list[Any] = canonical_many(gulp, limits, first)
            if not cbor.is_flat(rows):
                rows = [cbor.pack_fields(fields) for fields in rows]
            keys = [plain("once=", key_of(fields), limits) for fields in gulp] if key_of else []
            size = len(cbor.dumps((rows, keys)))
            if size <= min(limits.tuple_bytes, room // 64):
                yield rows, keys, size
            else:
                for at, fields in enumerate(rows):
                    yield (
                        [fields],
                        keys[at : at + 1],
                        self._size(fields, first + at) + len(cbor.dumps(keys[at : at + 1])),
                    )
            first += len(gulp)

    def _size(self, fields: Any, number: int) -> int:
        size = len(cbor.dumps(fields))
        if size > self._limits.tuple_bytes:
            raise self._limits.exceeded("tuple_bytes", f"tuple {number:,} has {size:,} bytes")
        return size
