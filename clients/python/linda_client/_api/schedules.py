"""The operations of a space that make, list and end schedules."""

from datetime import tzinfo
from typing import Any

from linda.errors import InvalidRequest
from linda_client._api.eval_options import terms_of
from linda_client._api.evals import Evaluating, moment
from linda_client._api.handles import HandleT
from linda_client._api.operation import operation
from linda_client._api.queries import unwrapped
from linda_client._api.upgrades import ask_for
from linda_client._api.write import Writing
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration, given, span
from linda_client._workers.jobs import PICKLE, is_typed

_OF_OUT = ("ttl", "delay", "replace", "unless", "where", "params", "once", "once_for")


class Scheduling(Writing, Evaluating[HandleT]):
    @operation
    def schedule(
        self,
        /,
        name: str,
        *fields: Any,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str | tzinfo = "UTC",
        **options: Any,
    ) -> Steps[None]:
        """At each tick `eval` the fields, or `out` them if none is active, with that call's `options`."""
        if not (isinstance(name, str) and fields):
            raise InvalidRequest('schedule takes a name and then fields, as in schedule("nightly", call(f), cron=...)')
        args, awaited = self._eval_args(unwrapped(fields))
        if awaited:
            raise InvalidRequest("a schedule takes no result_of(), since it outlasts any eval")
        for position, module, payload in args["active"]:
            if is_typed(module, payload):
                payload[3] = None
            if module == PICKLE:
                raise InvalidRequest(
                    f"a schedule takes no pickle, and {args['tuple'][position]} needs one: "
                    "give a function that can be imported by name, and values as its arguments"
                )
        if args["active"]:
            self._demand_evaluators(args)
            write = {"request": "eval", "args": args | terms_of("eval", options, self._limits)}
        else:
            write = {"request": "out", "args": {"tuples": [args["tuple"]]} | self._out_terms(options)}
        times = given(cron=cron, every=span("every", every), tz=str(tz) if isinstance(tz, tzinfo) else tz)
        yield from self._change("schedule", given(name=name, owner=self._client._owner) | write | times)

    @operation
    def schedules(self) -> Steps[list[dict[str, Any]]]:
        """Describe the schedules, in the order of their names."""
        listed = yield from ask_for(self._connection, "schedules", ("schedules", {"space": self.name}))
        return [each | {"next": moment(each["next"]), "last": moment(each["last"])} for each in listed]

    @operation
    def unschedule(self, name: str) -> Steps[bool]:
        """End a schedule. Returns whether there was one."""
        return bool((yield from self._change("unschedule", given(name=name))))

    def _change(self, op: str, args: dict[str, Any]) -> Steps[Any]:
        if self._tx is not None:
            raise InvalidRequest(f"{op} cannot be part of a transaction: use client.space({self.name!r})")
        return ask_for(self._connection, "schedules", (op, args | {"space": self.name}))

    def _out_terms(self, options: dict[str, Any]) -> dict[str, Any]:
        if unknown := [name for name in options if name not in _OF_OUT]:
            raise InvalidRequest(
                f"a schedule with no active field has no option {unknown[0]}=; it takes {', '.join(_OF_OUT)}"
            )
        return self._terms(ephemeral=False, timeout=None, **{name: options.get(name) for name in _OF_OUT})
