"""What `dead`, `why`, `spaces` and `ls ... times true` show. None of them changes anything."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from linda.limits import UNLIMITED
from linda.match.values.native import canonical
from linda.wire.causes import cause
from linda_client import Space
from linda_client._api.queries import query_of
from linda_shell import reports
from linda_shell.context import DEAD, Context
from linda_shell.reports import Entry

_DEAD_PAGE = 10  # for a person, so that the causes fit on the same screen
_COUNTS = ("tuples", "held", "delayed", "dead", "waiters", "subscriptions", "capacity")


def list_dead(context: Context, template: Any, options: dict[str, Any]) -> None:
    """`options` are the values of the statement's clauses."""
    output, space = context.output, context.dead_space
    limit = options.pop("limit", output.page and _DEAD_PAGE)
    search = {name: options.pop(name, None) for name in ("where", "params")}
    subscription = options.pop("subscription", None)
    rows = _rows(space, template, search | options)
    entries = (row | {"cause": cause(row["error"])} for row in rows if subscription in (None, row.get("subscription")))
    if "seq" in options:
        if entry := next(entries, None):
            output.traceback(entry)
        else:
            context.found_nothing(f"no dead tuple has the seq {options['seq']}")
        return
    if not output.is_for_person:
        output.report("dead tuples", islice(entries, limit), reports.DEAD)
        return
    oldest = [*islice(entries, limit + 1)]
    output.report("dead tuples", oldest[:limit], reports.DEAD)
    is_narrowed = bool(options or subscription)
    if len(oldest) > limit:
        total = "" if is_narrowed else f" of {space.count(template, **search):,}"
        output.note(f"the oldest {limit:,}{total}; add `limit N` for more")
    if len(oldest) > 1 and "cause" not in options:
        _list_causes(context, _causes(context, template, **search), subscription)
    if oldest:
        output.note(f"`dead seq {oldest[0]['seq']}` shows a whole error, and `help outages` how to mend.")


def known_causes(context: Context) -> list[str]:
    """The commonest causes of this space's dead tuples."""
    return [each["cause"] for each in _causes(context, ...)["causes"]]


def with_known_cause(context: Context, options: dict[str, Any]) -> dict[str, Any]:
    """Put the `cause` among some options as the server has it.

    What was typed has been turned into a cause, and that changes a few causes, such as one that was cut at a space.
    """
    if "cause" not in options or (given := options["cause"]) in (known := known_causes(context)):
        return options
    return options | {"cause": next((each for each in known if cause(each) == given), given)}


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
        space = context.client.space(name)
        survey = space._look("survey")
        jobs = sum(survey.get("evals", {}).get(state, 0) for state in ("pending", "running"))
        lag = sum(each["lag"] for each in space.subscriptions()) if survey["subscriptions"] else 0
        return {"space": name, **{count: survey[count] for count in _COUNTS}, "jobs": jobs, "lag": lag}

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
        output.note("Each waits for what the next holds. In its space, `release ID` aborts one of the holders.")
    for jobs in space._look("evaluators").get("unserved", ()):
        allow = f"--allow {shlex.quote(jobs['module'])}" if jobs["module"] else "--allow-pickle"
        remedy = f"{'Upgrade, and start' if jobs['outdated'] else 'Start'} `linda-worker {allow} --space {space.name}`"
        output.note(f"No worker can run {reports.counted(jobs['count'], 'pending eval')}. {remedy}.")
    if dead := space._look("survey")["dead"]:
        output.note(f"`dead` lists {reports.counted(dead, 'dead tuple')}.")


def _causes(context: Context, template: Any, where: Any = None, params: Any = None) -> Any:
    """The server's count of the dead tuples that match, by cause."""
    space = context.client.space(context.space_name.removesuffix(DEAD))
    query = query_of((template,), where, params, space._limits)
    return space._connection.run(space._ask("causes", query=query.wire), "dead")


def _list_causes(context: Context, found: Entry, subscription: str | None) -> None:
    """The server cannot count those of one subscription, so the heading says when others are counted too."""
    if not found["causes"]:
        return  # its sample of very many has missed the few that match
    output = context.output
    output.heading(f"Causes{', in and outside that subscription' * bool(subscription)}")
    output.report("causes", found["causes"][:_DEAD_PAGE], reports.CAUSES)
    if found["total"] > _DEAD_PAGE:
        output.note(f"and {reports.counted(found['total'] - _DEAD_PAGE, 'rarer cause')}")
    if not found["exact"]:
        output.note("These counts are estimates, and a rare cause may be missing.")


def _rows(space: Space, template: Any, search: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A page of one cause may be empty though more follow, so it says itself where the next begins."""
    after = 0
    while True:
        page = space._browse(template, **search, after=after)
        yield from page["rows"]
        if not page["more"]:
            return
        after = page.get("after") or page["rows"][-1]["seq"]
