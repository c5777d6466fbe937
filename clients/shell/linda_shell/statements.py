"""The table of statements. Parsing, help, completion and highlighting all read it.

To add a statement, write one function here under `@_statement`. The order here is the order in `help`.
"""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from linda.limits import UNLIMITED
from linda.match.template.classes import expanded, parse_class
from linda.match.template.form import Form
from linda_client import Match, Overflow, Subscription
from linda_shell import operands, reports
from linda_shell.grammar import Clause, Command, Operand, Statement
from linda_shell.help import help_on, overview
from linda_shell.operands import LIMIT, ORDER_BY, STATE, TEMPLATE, TIMEOUT, WHERE

if TYPE_CHECKING:
    from linda_shell.session import Session

STATEMENTS: dict[str, Statement] = {}

_Run = Callable[["Session", Command], None]


def _statement(
    example: str,
    summary: str,
    operand: Operand | None = None,
    *clauses: Clause,
    optional: bool = False,
    has_file: bool = False,
    has_block: bool = False,
) -> Callable[[_Run], _Run]:
    """Enter a statement under the first word of its example."""

    def enter(run: _Run) -> _Run:
        name = example.replace("(", " ").split()[0]
        by_name = {clause.name: clause for clause in clauses}
        STATEMENTS[name] = Statement(name, operand, optional, by_name, has_file, has_block, summary, example, run)
        return run

    return enter


def _operand(session: "Session", command: Command) -> Any:
    assert command.statement.operand
    return command.statement.operand.read(session.variables, command.operand)


def _options(session: "Session", command: Command) -> dict[str, Any]:
    clauses = command.statement.clauses
    return {name: clauses[name].operand.read(session.variables, phrase) for name, phrase in command.clauses.items()}


def _formals(session: "Session", form: Form) -> tuple[str, ...]:
    """In `Seen(...)` an advertised class supplies the names."""
    if form.open:
        classes = [parse_class(text, UNLIMITED) for text in session.space.advertised()]
        form = expanded(form, {declared.label: declared for declared in classes})
    return form.names


def _search(session: "Session", command: Command) -> tuple[Any, tuple[str, ...], dict[str, Any]]:
    """The template, the names that it binds, and the options, with the parameters of the guard among them."""
    template, form = session.variables.template(command.operand)
    formals, options = _formals(session, form) if form else (), _options(session, command)
    if guard := command.clauses.get(WHERE.name):
        options["params"] = session.variables.named(guard.words - {*formals, "meta", "prev", "last"})
    return template, formals, options


def _fetch(session: "Session", command: Command, call: Callable[..., Match | None]) -> None:
    template, formals, options = _search(session, command)
    match = call(template, **options)
    if match is None:
        session.found_nothing()
    else:
        session.output.match(match, session.variables.bind(formals, match))


@_statement(
    'out("job", 1) ttl 60',
    "Add a tuple.",
    operands.TUPLE,
    *(operands.TTL, operands.DELAY, operands.UNLESS, operands.REPLACE, operands.ONCE, TIMEOUT),
)
def _out(session: "Session", command: Command) -> None:
    if not session.space.out(_operand(session, command), **_options(session, command)):
        session.output.note("not added")


@_statement('in("job", ?n) where n > 0 timeout 5', "Take a match, waiting for one.", TEMPLATE, WHERE, ORDER_BY, TIMEOUT)
def _in(session: "Session", command: Command) -> None:
    _fetch(session, command, session.space.in_)


@_statement('rd("job", ?n:int) timeout 5', "Read a match, waiting for one.", TEMPLATE, WHERE, ORDER_BY, TIMEOUT)
def _rd(session: "Session", command: Command) -> None:
    _fetch(session, command, session.space.rd)


@_statement('inp("job", ?n) order_by -n', "Take a match if there is one.", TEMPLATE, WHERE, ORDER_BY)
def _inp(session: "Session", command: Command) -> None:
    _fetch(session, command, session.space.inp)


@_statement("rdp job(?n)", "Read a match if there is one.", TEMPLATE, WHERE, ORDER_BY)
def _rdp(session: "Session", command: Command) -> None:
    _fetch(session, command, session.space.rdp)


@_statement('eval("square", 7 * 7)', "Add a tuple whose fields the server computes.", operands.ACTIVE_TUPLE)
def _eval(session: "Session", command: Command) -> None:
    handle = session.space.eval(_operand(session, command))
    if not session.in_transaction:
        handle.result()  # so that a failure is reported, and the next statement finds the tuple


@_statement('publish quote("IBM", 9.5)', "Notify those who watch, and store nothing.", operands.TUPLE, operands.TO)
def _publish(session: "Session", command: Command) -> None:
    session.space.publish(_operand(session, command), **_options(session, command))


@_statement(
    "watch quote(?org, ?price) where price < 10",
    "Print events as they happen.",
    TEMPLATE,
    *(WHERE, *operands.WATCHING),
    optional=True,
)
def _watch(session: "Session", command: Command) -> None:
    template, formals, options = _search(session, command)
    limit, timeout = options.pop(LIMIT.name, None), options.pop(TIMEOUT.name, None)
    with session.space.subscribe(template, **options) as subscription:
        session.output.note("watching; Ctrl-C stops")
        for _ in itertools.count() if limit is None else range(limit):
            event = _next_event(session, subscription, timeout)
            session.output.match(event, session.variables.bind(formals, event))
            if event.meta.kind != "out":
                session.output.note("  taken" if event.meta.kind == "in" else "  expired")


def _next_event(session: "Session", subscription: Subscription, timeout: float | None) -> Match:
    while True:
        try:
            return subscription.next(timeout)
        except Overflow as gap:
            session.output.complain("warning", str(gap))


@_statement("advertise Seen(badge:int)", "Declare an event class, or list them.", operands.CLASS, optional=True)
def _advertise(session: "Session", command: Command) -> None:
    if declaration := _operand(session, command):
        session.space.advertise(declaration)
    else:
        session.output.names(session.space.advertised())


@_statement('count("job", ?n) where n > 0', "Count the matches.", TEMPLATE, WHERE, STATE, optional=True)
def _count(session: "Session", command: Command) -> None:
    template, _, options = _search(session, command)
    session.output.value(session.space.count(template, **options))


@_statement('ls("job", ...) limit 10', "List the matches, oldest first.", TEMPLATE, WHERE, STATE, LIMIT, optional=True)
def _ls(session: "Session", command: Command) -> None:
    template, _, options = _search(session, command)
    limit = options.pop(LIMIT.name, session.output.page)
    matches = session.space.rd_many(template, limit=limit, **options)
    session.output.listing(matches)
    if len(matches) == session.output.page and (total := session.space.count(template, **options)) > len(matches):
        session.output.note(f"the oldest {len(matches)} of {total:,}; add `limit N` for more")


@_statement('explain("job", 1.0)', "Show the index that serves a template, and its nearest misses.", TEMPLATE, WHERE)
def _explain(session: "Session", command: Command) -> None:
    template, _, options = _search(session, command)
    session.output.explanation(session.space.explain(template, **options))


@_statement(
    'import prices.csv as "price"', "Add the tuples of a .jsonl or .csv file.", None, *operands.IMPORTING, has_file=True
)
def _import(session: "Session", command: Command) -> None:
    from linda_shell.files.importing import import_file

    path = operands.path(session.variables, command.file)
    count = import_file(path, session.space, _options(session, command), session.output)
    session.output.note(f"imported {count:,} tuple{'s' * (count != 1)}")


@_statement(
    'export jobs.jsonl ("job", ?n) where n > 0',
    "Write the matches to a .jsonl or .csv file.",
    TEMPLATE,
    *(WHERE, STATE),
    optional=True,
    has_file=True,
)
def _export(session: "Session", command: Command) -> None:
    from linda_shell.files.exporting import export_file

    template, _, options = _search(session, command)
    path, form = operands.path(session.variables, command.file), session.variables.template(command.operand).form
    count = export_file(path, session.space, template, form, options, session.output)
    session.output.note(f"exported {count:,} tuple{'s' * (count != 1)}")


@_statement("use jobs", "Work in another space.", operands.SPACE)
def _use(session: "Session", command: Command) -> None:
    session.use(_operand(session, command))


@_statement("spaces", "List the spaces.")
def _spaces(session: "Session", _: Command) -> None:
    session.output.names(session.client.spaces())


@_statement("stats", "Show the figures of this space.")
def _stats(session: "Session", _: Command) -> None:
    session.output.figures(session.space.stats())


@_statement("waiters", "List who waits for what, with the nearest miss.")
def _waiters(session: "Session", _: Command) -> None:
    session.output.report("waiters", session.space.waiters(), reports.WAITERS)


@_statement("holders", "List who holds which tuples.")
def _holders(session: "Session", _: Command) -> None:
    session.output.report("holders", session.space.holders(), reports.HOLDERS)


@_statement("subscriptions", "List the subscriptions, with their lag.")
def _subscriptions(session: "Session", _: Command) -> None:
    session.output.report("subscriptions", session.space.subscriptions(), reports.SUBSCRIPTIONS)


@_statement("begin", "Begin a transaction.")
def _begin(session: "Session", _: Command) -> None:
    session.begin()


@_statement("commit", "Make the transaction's takes and writes final.")
def _commit(session: "Session", _: Command) -> None:
    session.end_transaction().commit()


@_statement("abort", "Undo the transaction.")
def _abort(session: "Session", _: Command) -> None:
    session.end_transaction().abort()


@_statement(
    'repeat 3 { out("tick") }',
    "Run a block N times, or until something stops it.",
    operands.NUMBER,
    optional=True,
    has_block=True,
)
def _repeat(session: "Session", command: Command) -> None:
    for _ in range(_operand(session, command)) if command.operand.tokens else itertools.count():
        session.run(command.block)


@_statement("print 6 * 7", "Print a value.", operands.VALUE)
def _print(session: "Session", command: Command) -> None:
    session.output.value(_operand(session, command))


@_statement("help in", "Describe a statement or a topic.", operands.TOPIC, optional=True)
def _help(session: "Session", command: Command) -> None:
    topic = _operand(session, command)
    session.output.text(help_on(topic, STATEMENTS) if topic else overview(STATEMENTS))


@_statement("exit", "Leave the shell.")
def _exit(session: "Session", _: Command) -> None:
    session.finish()
