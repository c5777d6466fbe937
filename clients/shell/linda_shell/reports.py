"""The tables of waiters, holders and subscriptions: each column's heading, and its text for one entry."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from linda.limits import UNLIMITED
from linda.match.values.native import canonical
from linda.match.values.printing import glimpse

Entry = Mapping[str, Any]
Columns = Mapping[str, Callable[[Entry], object]]


def _since(entry: Entry) -> str:
    moment = datetime.fromtimestamp(entry["since"])
    return moment.strftime("%H:%M:%S" if moment.date() == datetime.now().date() else "%Y-%m-%d %H:%M")


def _sought(entry: Entry) -> str:
    return (entry["template"] or "") + (f" where {entry['where']}" if entry["where"] else "")


def _miss(entry: Entry) -> str | None:
    return f"{miss['tuple']}: {miss['message']}" if (miss := entry["miss"]) else None


def _held(entry: Entry) -> str:
    more = entry["held"] - len(entry["tuples"])
    return "\n".join(entry["tuples"] + [f"and {more:,} more"] * (more > 0))


def _parameters(entry: Entry) -> str:
    return "; ".join(f"{name} = {glimpse(canonical(value, UNLIMITED))}" for name, value in entry["params"].items())


def _names(entry: Entry) -> str:
    roles = "name", "queue", "group" if entry.get("group") else "durable"
    names = [f"{role} {glimpse(entry[role])}" for role in roles if entry[role] is not None]
    return "\n".join(names + ["(away)"] * (not entry["connected"]))


WAITERS: Columns = {
    "client": lambda entry: entry["client"],
    "op": lambda entry: entry["op"],
    "waits for": _sought,
    "since": _since,
    "nearest miss": _miss,
}
HOLDERS: Columns = {
    "client": lambda entry: f"{entry['client']}{'' if entry['connected'] else ' (away)'}",
    "holds": _held,
    "since": _since,
    "attempt": lambda entry: entry["attempt"],
    "lease": lambda entry: entry["lease"] and f"{entry['lease']:g} s",
}
SUBSCRIPTIONS: Columns = {
    "watches": _sought,
    "parameters": _parameters,
    "on": lambda entry: ", ".join(entry["on"]),
    "as": _names,
    "members": lambda entry: entry["members"] if entry.get("group") else None,
    "lag": lambda entry: entry["lag"],
    "pending": lambda entry: entry.get("pending") or None,
    "dropped": lambda entry: entry["dropped"],
}
