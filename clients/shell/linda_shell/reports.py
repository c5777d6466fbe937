"""The tables that a person sees: each column's heading, and its text for one entry."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from linda.limits import UNLIMITED
from linda.match.values.native import canonical
from linda.match.values.printing import glimpse
from linda.wire.causes import headline

Entry = Mapping[str, Any]
Columns = Mapping[str, Callable[[Entry], object]]


UNBROKEN = ("id", "seq")  # columns that are copied into statements, and so stay on one line
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _span(seconds: float) -> str:
    """A length of time, in the largest unit of which it has two."""
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / size:,.0f} {unit}"


def _when(time: datetime | float | None) -> str | None:
    if time is None:
        return None
    moment = time.astimezone() if isinstance(time, datetime) else datetime.fromtimestamp(time)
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


def _figures(entry: Entry) -> str:
    """What a subscription computes, as `watch` would be told."""
    aggregates = ", ".join(f"{name} = {text}" for name, text in (entry.get("aggregate") or {}).items())
    within = entry.get("within") and f"{entry['within']:g}"
    clauses = {"aggregate": aggregates, "by": entry.get("by"), "within": within}
    return "".join(f" {word} {text}" for word, text in clauses.items() if text)


def _ticks(entry: Entry) -> str:
    return f"{entry['cron']} ({entry['tz']})" if entry["cron"] else f"every {entry['every']:g} s"


def _progress(entry: Entry) -> str | None:
    return None if entry["progress"] is None else glimpse(canonical(entry["progress"], UNLIMITED))


def _count(name: str) -> Callable[[Entry], str | None]:
    """A column in which zero is blank, so that the other counts stand out."""
    return lambda entry: f"{entry[name]:,}" if entry[name] else None


def _names(entry: Entry) -> str:
    roles = "name", "queue", "group" if entry.get("group") else "durable"
    names = [f"{role} {glimpse(entry[role])}" for role in roles if entry[role] is not None]
    return "\n".join(names + ["(away)"] * (not entry["connected"]))


WAITERS: Columns = {
    "client": lambda entry: entry["client"],
    "op": lambda entry: entry["op"],
    "waits for": _sought,
    "since": lambda entry: _when(entry["since"]),
    "nearest miss": _miss,
}
HOLDERS: Columns = {
    "id": lambda entry: entry["id"],
    "client": lambda entry: f"{entry['client']}{'' if entry['connected'] else ' (away)'}",
    "holds": _held,
    "since": lambda entry: _when(entry["since"]),
    "attempt": lambda entry: entry["attempt"],
    "lease": lambda entry: entry["lease"] and f"{entry['lease']:g} s",
}
SUBSCRIPTIONS: Columns = {
    "watches": lambda entry: _sought(entry) + _figures(entry),
    "parameters": _parameters,
    "on": lambda entry: ", ".join(entry["on"]),
    "as": _names,
    "members": lambda entry: entry["members"] if entry.get("group") else None,
    "lag": lambda entry: entry["lag"],
    "pending": lambda entry: entry.get("pending") or None,
    "dropped": lambda entry: entry["dropped"],
}
DEADLOCKS: Columns = {
    "cycle": lambda entry: entry["cycle"],
    "client": lambda entry: entry["client"],
    "holds": lambda entry: "\n".join(entry["holds"]),
    "waits for": lambda entry: entry["template"],
    "in": lambda entry: entry["space"],
}
DEAD: Columns = {
    "seq": lambda entry: entry["seq"],
    "tuple": lambda entry: entry["tuple"],
    "died": lambda entry: _when(entry["time"]),
    "subscription": lambda entry: entry.get("subscription"),
    "error": lambda entry: headline(entry["error"]),
}
CAUSES: Columns = {"tuples": _count("tuples"), "cause": lambda entry: entry["cause"]}
TIMES: Columns = {
    "seq": lambda entry: entry["seq"],
    "tuple": lambda entry: entry["tuple"],
    "age": lambda entry: _span(entry["age"]),
    "expires in": lambda entry: entry["expires_in"] and _span(entry["expires_in"]),
    "due in": lambda entry: _span(entry["due_in"]) if entry["due_in"] else None,
}
SPACES: Columns = {
    "space": lambda entry: entry["space"],
    "tuples": lambda entry: f"{entry['tuples']:,}",
    **{
        name: _count(name)
        for name in ("held", "delayed", "dead", "waiters", "jobs", "subscriptions", "lag", "capacity")
    },
}
EVALS: Columns = {
    "id": lambda entry: entry["id"],
    "function": lambda entry: entry["function"],
    "state": lambda entry: entry["state"] + (f"\nattempt {entry['attempt']}" if entry["attempt"] > 1 else ""),
    "submitted": lambda entry: _when(entry["submitted"]),
    "progress or error": lambda entry: entry["error"] or _progress(entry),
}
SCHEDULES: Columns = {
    "name": lambda entry: entry["name"],
    "when": _ticks,
    "does": lambda entry: entry["request"],
    "last": lambda entry: _when(entry["last"]),
    "next": lambda entry: "suspended" if entry["suspended"] else _when(entry["next"]),
    "error": lambda entry: entry["error"],
}
