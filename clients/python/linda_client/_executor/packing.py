"""Calls and shared values as an executor sends them. `_workers/evaluator/batch.py` describes the form, and reads it."""

import io
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from linda.errors import InvalidValue
from linda.wire import cbor
from linda_client._io.connection import Connection
from linda_client._workers import jobs, parcels
from linda_client._workers.evaluator.batch import shared_value
from linda_client._workers.pickling import Pickler

Substitute = Callable[[Any], "Shared | None"]
"""Gives the share that is to travel in place of an object, if any."""


class Shared:
    """Stands for a value in the server, as an argument of its executor's calls. The value goes when this does."""

    _linda_remedy = "what share() gives goes only in the arguments of its executor's calls"

    def __init__(self, packer: "Packer", parcel: parcels.Parcel, pickled: bool, parts: list["Shared"]) -> None:
        self._packer, self._parcel, self._pickled = packer, parcel, pickled
        self._parts = parts  # the shares that it mentions
        if not isinstance(parcel, bytes):
            weakref.finalize(self, parcels.discard, packer.connection, packer.space, parcel).atexit = False

    def __repr__(self) -> str:
        return f"<a shared value in {self._packer.space!r}>"

    def __reduce__(self) -> Any:
        raise InvalidValue(self._linda_remedy)


class Packed(NamedTuple):
    """Some calls, ready to go."""

    module: str
    calls: Shared


class Packer:
    """Encodes for one executor: as pickles for its own processes, and for workers by name and value where it can."""

    def __init__(self, connection: Connection, space: str, always_pickle: bool) -> None:
        self.connection, self.space, self._always_pickle = connection, space, always_pickle

    def share(self, value: Any) -> Shared:
        """Store a value."""
        if not self._always_pickle:
            module, payload = self._by_name(repr, [value], {})  # a value that needs no module's classes
            if module != jobs.PICKLE:
                return self._store(cbor.dumps([payload]), False, [], inline=False)
        data, parts = self._pickle(value, None)
        return self._store(data, True, parts, inline=False)

    def pack(
        self, function: Any, rows: Sequence[Sequence[Any]], kwargs: dict[str, Any], substitute: Substitute | None
    ) -> Packed:
        """Encode a call of a function for each row of arguments."""
        if not (self._always_pickle or substitute) and (packed := self._pack_by_name(function, rows, kwargs)):
            return packed
        if isinstance(function, str):
            raise InvalidValue(f"a function's name, such as {function!r}, is for linda-workers, and takes only values")
        data, parts = self._pickle((function, rows, kwargs), substitute)
        return Packed(jobs.PICKLE, self._store(data, True, parts))

    def _pack_by_name(self, function: Any, rows: Sequence[Sequence[Any]], kwargs: dict[str, Any]) -> Packed | None:
        items: list[Any] = []
        parts: list[Shared] = []
        for row in rows:
            places: dict[Any, Any] = {index - len(row): each for index, each in enumerate(row)} | kwargs
            shares = {place: each for place, each in places.items() if self._is_shared_value(each)}
            args = [None if self._is_shared_value(each) else each for each in row]
            module, payload = self._by_name(function, args, kwargs | dict.fromkeys(kwargs.keys() & shares))
            if module == jobs.PICKLE:
                return None
            items += payload, [[place, each._parcel] for place, each in shares.items()]
            parts += shares.values()
        return Packed(module, self._store(cbor.dumps(items), False, parts))

    def _is_shared_value(self, thing: Any) -> bool:
        return type(thing) is Shared and thing._packer is self and not thing._pickled

    def _by_name(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> tuple[str, Any]:
        limits = parcels.of_any_size(self.connection.session.limits)
        try:
            _, [(_, module, payload)] = jobs.split((jobs.call(function, *args, **kwargs),), limits, {}, [])
        except InvalidValue:  # it may hold a share, which only this file's pickler takes
            if isinstance(function, str):
                raise
            return jobs.PICKLE, None
        return module, payload[:3] if jobs.is_typed(module, payload) else payload

    def _pickle(self, value: Any, substitute: Substitute | None) -> tuple[bytes, list[Shared]]:
        pickler = _SharingPickler(file := io.BytesIO(), self, substitute)
        try:
            pickler.dump(value)
        except Exception as error:
            raise InvalidValue(f"this cannot be sent to an evaluator: {error}") from error
        return file.getvalue(), pickler.parts

    def _store(self, data: bytes, pickled: bool, parts: list[Shared], inline: bool = True) -> Shared:
        return Shared(self, parcels.store(self.connection, self.space, data, inline=inline), pickled, parts)


class _SharingPickler(Pickler):
    def __init__(self, file: io.BytesIO, packer: Packer, substitute: Substitute | None) -> None:
        super().__init__(file)
        self._packer, self._substitute = packer, substitute
        self.parts: list[Shared] = []

    def reducer_override(self, obj: Any) -> Any:
        shared = obj if type(obj) is Shared else self._substitute and self._substitute(obj)
        if not shared:
            return super().reducer_override(obj)
        if shared._packer is not self._packer:
            raise InvalidValue("a shared value belongs to another executor")
        self.parts.append(shared)
        return shared_value, (shared._parcel, shared._pickled)
