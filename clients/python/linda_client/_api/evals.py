"""The operations of a space that have tuples and values computed."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Generic, Unpack

from linda.errors import EvalError, InvalidRequest, InvalidValue
from linda.limits import UNLIMITED
from linda.match.values.native import canonical_fields
from linda.wire import cbor, protocol
from linda_client._api.eval_options import EvalOptions, terms_of
from linda_client._api.handles import HandleT, native_value, require_same_server
from linda_client._api.operation import operation
from linda_client._api.queries import unwrapped
from linda_client._api.scope import Scope
from linda_client._api.transactions import warn_of_bypass
from linda_client._api.upgrades import ask_for, explained, predates
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration, given
from linda_client._protocol.session import Call
from linda_client._workers.jobs import PICKLE, Awaited, FunctionCall, is_active, is_typed, name_of, split

if TYPE_CHECKING:
    from linda_client._workers.pool import Evaluators

# The arguments of an `eval` request that do not show a server to be too old.
_OF_ANY_SERVER = ("space", "id", "owner", "tuple", "active", "attempts", "tx", "at", "function")
_CHECKED_HERE = {"limit_key": None, "priority": None, "delay": None}  # options that no value makes a server refuse


class Evaluating(Scope, Generic[HandleT]):
    _Handle: Callable[[Scope, str], HandleT]

    @operation
    def eval(
        self, *fields: Any, attempts: int | None = 1, ttl: Duration | None = None, **options: Unpack[EvalOptions]
    ) -> Steps[HandleT]:
        """Add a tuple once its active fields (`call`, `expr`, or a function of no arguments) have been computed."""
        terms = terms_of("eval", {"attempts": attempts, "ttl": ttl, **options}, self._limits)
        args, awaited = self._eval_args(unwrapped(fields))
        return self._Handle(self._outside(), (yield from self._start(args | terms, awaited)))

    @operation
    def submit(self, field: Any, /, *refused: Any, **options: Any) -> Steps[HandleT]:
        """Have one active field computed, and add no tuple. The handle's result is the value.

        The options are those of `eval`, but for `ttl`.
        """
        if refused or not (type(field) is FunctionCall or is_active(field)):
            raise InvalidRequest("submit takes one active field: call(function, *args), or expr(text)")
        args, awaited = self._eval_args((field,))
        terms = terms_of("submit", options, self._limits) if options else {}
        args["bare"] = True
        args |= terms
        if self._tx is None or awaited or "once" in terms or args["active"][0][1] is None:
            id = yield from self._start(args, awaited)
        else:
            kind = self.name, terms.keys(), terms | _CHECKED_HERE
            id = yield from self._start(args, awaited, ahead=self._tx._may_send_ahead(kind))
            self._tx._accepted = kind
        handle = self._Handle(self._outside(), id)
        handle._function = field.function if isinstance(field, FunctionCall) else field
        return handle

    def handle(self, id: str) -> HandleT:
        """The handle of an eval in this space."""
        return self._Handle(self._outside(), str(id))

    @operation
    def evals(self, state: str | None = None, *, limit: int = 100) -> Steps[list[dict[str, Any]]]:
        """Describe the evals that are kept, newest first."""
        request = "evals", given(space=self.name, state=state, limit=limit)
        return [
            each
            | {"progress": _listed(each["progress"])}
            | {name: moment(each[name]) for name in ("submitted", "ended")}
            for each in (yield from ask_for(self._connection, "evals()", request))
        ]

    def evaluators(
        self,
        n: int | None = None,
        *,
        max_processes: int | None = None,
        max_jobs: int | None = None,
        concurrency: int = 1,
        setup: Callable[[], object] | str | None = None,
        around: Any = None,
        threads: bool = False,
    ) -> "Evaluators":
        """For a `with` block: `n` local processes, by default one a core, that run this client's evals."""
        sizes = {"max_processes": max_processes, "max_jobs": max_jobs, "concurrency": concurrency}
        return self._client._evaluators(n, **sizes, setup=setup, around=around, threads=threads)

    def _outside(self) -> Scope:
        """This space, outside any transaction."""
        return self if self._tx is None else type(self)(self._client, self.name)

    def _eval_args(self, fields: tuple[Any, ...]) -> tuple[dict[str, Any], Awaited]:
        """The arguments that say what an eval computes, and the evals that it awaits."""
        limits = self._limits
        awaited: Awaited = {}
        causes: list[str] = []
        passive, active = split(fields, limits, awaited, causes)
        args: dict[str, Any] = {"tuple": cbor.pack_fields(canonical_fields(passive, limits)), "active": active}
        for position, module, _ in active:
            if module is not None:
                if module == PICKLE and self._connection.session.revision >= protocol.JOB_OPTIONS:
                    field = fields[position]
                    args["function"] = name_of(field.function if isinstance(field, FunctionCall) else field)
                break
        for _, module, payload in active:
            if is_typed(module, payload):
                args["typed"] = True
        if causes:
            args["why_pickled"] = causes[0][:200].encode(errors="backslashreplace").decode()[:256]
        if causes or "typed" in args:
            self._suit_old_server(args)
        return args, awaited

    def _suit_old_server(self, args: dict[str, Any]) -> bool:
        """Make pickles of typed calls, if the server is known not to take those. Returns whether `args` changed."""
        if args.keys().isdisjoint(("typed", "why_pickled")) or not predates(self._connection, protocol.TYPED_JOBS):
            return False
        args.pop("why_pickled", None)
        for index, (position, module, payload) in enumerate(args["active"] if args.pop("typed", False) else ()):
            if is_typed(module, payload):
                if payload[3] is None:
                    url = self._connection.settings.url
                    raise InvalidRequest(f"the server at {url} is too old for the arguments of this call: upgrade it")
                args["active"][index] = position, PICKLE, payload[3]
        return True

    def _start(self, args: dict[str, Any], awaited: Awaited, ahead: bool = False) -> Steps[str]:
        """Make the request, and return the eval's id. One that goes `ahead` in its transaction is not waited for."""
        client = self._client
        args["id"], args["owner"] = os.urandom(12).hex(), client._owner
        if awaited:
            for other in {other for other, _, _ in awaited}:
                require_same_server(client, other, "result_of()")
            args["after"] = [[space, id] for _, space, id in awaited]
        if self._tx is None:
            warn_of_bypass(client, self.name)
        if client._embedding is not None:
            self._demand_evaluators(args)
        request = self._request("eval", args)
        if ahead and self._tx is not None and isinstance(request, Call):
            self._tx._send_ahead(request)
            return str(args["id"])
        try:
            return str((yield request))
        except InvalidRequest as refusal:
            if self._suit_old_server(args):
                return (yield from self._start(args, awaited))
            if new := [f"{name}=" for name in args if name not in _OF_ANY_SERVER]:
                what = "submit" if "bare" in args else "result_of" if awaited else f"an eval with {new[0]}"
                raise explained(self._connection, what, refusal) from None
            raise
        except EvalError as error:
            if others := sorted({other.url for other, _, _ in awaited} - {client.url}):
                raise EvalError(f"{error}. Is the handle of another server? It came from {others[0]}") from None
            raise

    def _demand_evaluators(self, args: dict[str, Any]) -> None:
        if any(module is not None for _, module, _ in args["active"]):
            self._client._demand_evaluators()


def _listed(progress: Any) -> Any:
    """A damaged record is left as it was written, so that one job's report does not spoil the list."""
    try:
        return native_value(progress, {})
    except InvalidValue:
        return cbor.unpack(progress, UNLIMITED)


def moment(time: float | None) -> datetime | None:
    """A time of the server's clock as an aware `datetime`. One that never comes is None."""
    return None if time in (None, float("inf")) else datetime.fromtimestamp(time or 0, UTC)
