"""What `dead`, `why`, `spaces` and `ls ... times true` show. None of them changes anything."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice, takewhile
from typing import Any

from linda.limits import UNLIMITED
from linda.match.values.native import canonical
from linda.wire.causes import cause
from linda_client import Space
from linda_shell import reports
from linda_shell.context import DEAD, Context
from linda_shell.reports import Entry

_SAMPLE = 1000  # dead tuples whose causes are counted
_DEAD_PAGE = 10  # for a person, so that the causes fit on the same screen
_COUNTS = ("tuples", "held", "delayed", "dead", "waiters", "subscriptions", "capacity")


def list_dead(context: Context, template: Any, options: dict[str, Any]) -> None:
    """`options` are the values of the statement's clauses."""
    output, space = context.output, context.dead_space
    limit = options.pop("limit", output.page and _DEAD_PAGE)
    search = {name: options.pop(name, None) for name in ("where", "params")}
    seq = options.pop("seq", None)
    entries = _dead(space, template, search, options, seq)
    if seq is not None:
        if entry := next(entries, None):
            output.traceback(entry)
        else:
            context.found_nothing(f"no dead tuple has the seq {seq}")
        return
    sample = [*islice(entries, _SAMPLE + 1)] if output.is_for_person else []
    output.report("dead tuples", islice(chain(sample, entries), limit), reports.DEAD)
    if len(sample) > 1:
        is_all = len(sample) <= _SAMPLE
        total = len(sample) if is_all else None if options else space.count(template, **search)
        if total is None or total > limit:
            output.note(f"the oldest {limit:,}{f' of {total:,}' if total else ''}; add `limit N` for more")
        output.heading("Causes" if is_all else f"Causes of the oldest {_SAMPLE:,}")
        causes = Counter(entry["cause"] for entry in sample[:_SAMPLE]).most_common()
        output.report("causes", [{"tuples": n, "cause": text} for text, n in causes[:_DEAD_PAGE]], reports.CAUSES)
        if len(causes) > _DEAD_PAGE:
            output.note(f"and {len(causes) - _DEAD_PAGE:,} rarer causes")
    if sample:
        output.note(f"`dead seq {sample[0]['seq']}` shows a whole error, and `help outages` how to mend.")


def known_causes(context: Context) -> list[str]:
    """The causes among the oldest dead tuples, the commonest first."""
    sample = islice(_dead(context.dead_space, ..., {}, {}), _SAMPLE)
    return [text for text, _ in Counter(entry["cause"] for entry in sample).most_common()]


def list_with_times(context: Context, template: Any, limit: int | None, options: Mapping[str, Any]) -> int:
    """Show tuples with their times, which go by the server's clock. Returns how many there were."""
    space = context.space_for("ls with times")
    rows = [*islice(_rows(space, template, options), limit)]
    now = space._look("survey")["now"]

    def timed(row: Entry) -> Entry:
        left = {f"{name}_in": row.get(name) and max(row[name] - now, 0.0) for name in ("expires", "due")}
        return {"seq": row["seq"], "tuple": row["tuple"], "age": max(now - row["time"], 0.0), **left}

    context.output.report("tuples", map(timed, rows), reports.TIMES)
    return len(rows)


def list_spaces(context: Context) -> None:
    """Show each space's counts. A dead space is a count of its living space, and has no row of its own."""

    def counted(name: str) -> Entry:
        survey = context.client.space(name)._look("survey")
        return {"space": name, **{count: survey[count] for count in _COUNTS}}

    names = dict.fromkeys(name.removesuffix(DEAD) for name in context.client.spaces())
    context.output.report("spaces", map(counted, names), reports.SPACES)


def explain_waits(context: Context) -> None:
    """Show who waits and who holds in this space, and every deadlock on the server."""
    output, space = context.output, context.space
    found: dict[str, Any] = {"waiters": space.waiters(), "holders": space.holders()}
    found["deadlocks"] = context.client.deadlocks()
    if not output.is_for_person:
        output.value(canonical(found, UNLIMITED))
        return
    members = [each | {"cycle": n} for n, cycle in enumerate(found["deadlocks"], 1) for each in cycle]
    for noun, entries, columns in (
        ("waiters", found["waiters"], reports.WAITERS),
        ("holders", found["holders"], reports.HOLDERS),
        ("deadlocks", members, reports.DEADLOCKS),
    ):
        if entries:
            output.heading(noun.capitalize())
        output.report(noun, entries, columns)
    if members:
        output.note("Each waits for what the next holds. `release ID` aborts one of the holders.")
    if (work := space._look("evaluators"))["pending"] and not any(each["connected"] for each in work["evaluators"]):
        output.note(f"No worker serves this space, which has {reports.counted(work['pending'], 'pending eval')}.")
    if dead := space._look("survey")["dead"]:
        output.note(f"`dead` lists {reports.counted(dead, 'dead tuple')}.")


def _dead(
    space: Space, template: Any, search: Mapping[str, Any], wanted: Mapping[str, Any], seq: int | None = None
) -> Iterator[Entry]:
    """The matches in a dead space that have the `wanted` values, each with its cause."""
    rows = _rows(space, template, search, max((seq or 0) - 1, 0))
    entries = ({**row, "cause": cause(row["error"])} for row in takewhile(lambda row: seq in (None, row["seq"]), rows))
    return (entry for entry in entries if all(entry.get(name) == value for name, value in wanted.items()))


def _rows(space: Space, template: Any, search: Mapping[str, Any], after: int = 0) -> Iterator[Entry]:
    while True:
        page = space._browse(template, **search, after=after)
        yield from page["rows"]
        if not page["more"]:
            return
        after = page["rows"][-1]["seq"]
