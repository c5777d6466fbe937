"""The table of statements. Parsing, help, completion and highlighting all read it.

To add a statement, write one function here under `@_statement`. The order here is the order in `help`.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from linda_client import Match
from linda_shell import operands, reports
from linda_shell.context import Context
from linda_shell.grammar import Assignment, Clause, Command, Declaration, Operand, Statement, Step
from linda_shell.help import help_on, overview
from linda_shell.operands import LIMIT, ORDER_BY, STATE, TEMPLATE, TIMEOUT, WHERE
from linda_shell.watching import watch

STATEMENTS: dict[str, Statement] = {}

_Handler = Callable[[Context, Command], None]
_HANDLERS: dict[str, _Handler] = {}


def run(context: Context, steps: Iterable[Step]) -> None:
    for step in steps:
        context.line = step.line
        match step:
            case Command():
                _HANDLERS[step.statement.name](context, step)
            case Assignment():
                context.variables.assign(step.name, step.value)
            case Declaration():
                context.variables.declare(step.name, step.type)


def _statement(
    example: str,
    summary: str,
    operand: Operand | None = None,
    *clauses: Clause,
    optional: bool = False,
    has_file: bool = False,
    has_block: bool = False,
) -> Callable[[_Handler], _Handler]:
    """Enter a statement under the first word of its example."""

    def enter(handler: _Handler) -> _Handler:
        name = example.replace("(", " ").split()[0]
        by_name = {clause.name: clause for clause in clauses}
        STATEMENTS[name] = Statement(name, operand, optional, by_name, has_file, has_block, summary, example)
        _HANDLERS[name] = handler
        return handler

    return enter


def _operand(context: Context, command: Command) -> Any:
    assert command.statement.operand
    return command.statement.operand.read(context.variables, command.operand)


def _options(context: Context, command: Command) -> dict[str, Any]:
    clauses = command.statement.clauses
    return {name: clauses[name].operand.read(context.variables, phrase) for name, phrase in command.clauses.items()}


def _search(context: Context, command: Command) -> tuple[Any, tuple[str, ...], dict[str, Any]]:
    """The template, the names that it binds, and the options, with the parameters of the guard among them."""
    template, form = context.variables.template(command.operand)
    formals, options = context.formals(form) if form else (), _options(context, command)
    if guard := command.clauses.get(WHERE.name):
        options["params"] = context.variables.parameters([guard], formals)
    return template, formals, options


def _fetch(context: Context, command: Command, call: Callable[..., Match | None]) -> None:
    template, formals, options = _search(context, command)
    match = call(template, **options)
    if match is None:
        context.found_nothing()
    else:
        context.output.match(match, context.variables.bind(formals, match))


@_statement(
    'out("job", 1) ttl 60',
    "Add a tuple.",
    operands.TUPLE,
    *(operands.TTL, operands.DELAY, operands.UNLESS, operands.REPLACE, operands.ONCE, TIMEOUT),
)
def _out(context: Context, command: Command) -> None:
    if not context.space.out(_operand(context, command), **_options(context, command)):
        context.output.note("not added")


@_statement('in("job", ?n) where n > 0 timeout 5', "Take a match, waiting for one.", TEMPLATE, WHERE, ORDER_BY, TIMEOUT)
def _in(context: Context, command: Command) -> None:
    _fetch(context, command, context.space.in_)


@_statement('rd("job", ?n:int) timeout 5', "Read a match, waiting for one.", TEMPLATE, WHERE, ORDER_BY, TIMEOUT)
def _rd(context: Context, command: Command) -> None:
    _fetch(context, command, context.space.rd)


@_statement('inp("job", ?n) order_by -n', "Take a match if there is one.", TEMPLATE, WHERE, ORDER_BY)
def _inp(context: Context, command: Command) -> None:
    _fetch(context, command, context.space.inp)


@_statement("rdp job(?n)", "Read a match if there is one.", TEMPLATE, WHERE, ORDER_BY)
def _rdp(context: Context, command: Command) -> None:
    _fetch(context, command, context.space.rdp)


@_statement('eval("square", 7 * 7)', "Add a tuple whose fields the server computes.", operands.ACTIVE_TUPLE)
def _eval(context: Context, command: Command) -> None:
    handle = context.space.eval(_operand(context, command))
    if not context.in_transaction:
        handle.result()  # so that a failure is reported, and the next statement finds the tuple


@_statement('publish quote("IBM", 9.5)', "Notify those who watch, and store nothing.", operands.TUPLE, operands.TO)
def _publish(context: Context, command: Command) -> None:
    context.space.publish(_operand(context, command), **_options(context, command))


@_statement(
    "watch quote(?org, ?price) where price < 10",
    "Print events as they happen.",
    operands.WATCHED,
    *(WHERE, *operands.WATCHING),
    optional=True,
)
def _watch(context: Context, command: Command) -> None:
    watch(context, command, _options(context, command))


@_statement("advertise Seen(badge:int)", "Declare an event class, or list them.", operands.CLASS, optional=True)
def _advertise(context: Context, command: Command) -> None:
    if declaration := _operand(context, command):
        context.space.advertise(declaration)
    else:
        context.output.names(context.space.advertised())


@_statement('count("job", ?n) where n > 0', "Count the matches.", TEMPLATE, WHERE, STATE, optional=True)
def _count(context: Context, command: Command) -> None:
    template, _, options = _search(context, command)
    context.output.value(context.space.count(template, **options))


@_statement('ls("job", ...) limit 10', "List the matches, oldest first.", TEMPLATE, WHERE, STATE, LIMIT, optional=True)
def _ls(context: Context, command: Command) -> None:
    template, _, options = _search(context, command)
    limit = options.pop(LIMIT.name, context.output.page)
    matches = context.space.rd_many(template, limit=limit, **options)
    context.output.listing(matches)
    if len(matches) == context.output.page and (total := context.space.count(template, **options)) > len(matches):
        context.output.note(f"the oldest {len(matches)} of {total:,}; add `limit N` for more")


@_statement('explain("job", 1.0)', "Show the index that serves a template, and its nearest misses.", TEMPLATE, WHERE)
def _explain(context: Context, command: Command) -> None:
    template, _, options = _search(context, command)
    context.output.explanation(context.space.explain(template, **options))


@_statement(
    'import prices.csv as "price"', "Add the tuples of a .jsonl or .csv file.", None, *operands.IMPORTING, has_file=True
)
def _import(context: Context, command: Command) -> None:
    from linda_shell.files.importing import import_file

    path = operands.path(context.variables, command.file)
    count = import_file(path, context.space, _options(context, command), context.output)
    context.output.note(f"imported {count:,} tuple{'s' * (count != 1)}")


@_statement(
    'export jobs.jsonl ("job", ?n) where n > 0',
    "Write the matches to a .jsonl or .csv file.",
    TEMPLATE,
    *(WHERE, STATE),
    optional=True,
    has_file=True,
)
def _export(context: Context, command: Command) -> None:
    from linda_shell.files.exporting import export_file

    template, _, options = _search(context, command)
    path, form = operands.path(context.variables, command.file), context.variables.template(command.operand).form
    count = export_file(path, context.space, template, form, options, context.output)
    context.output.note(f"exported {count:,} tuple{'s' * (count != 1)}")


@_statement("use jobs", "Work in another space.", operands.SPACE)
def _use(context: Context, command: Command) -> None:
    context.use(_operand(context, command))


@_statement("spaces", "List the spaces.")
def _spaces(context: Context, _: Command) -> None:
    context.output.names(context.client.spaces())


@_statement("stats", "Show the figures of this space.")
def _stats(context: Context, _: Command) -> None:
    context.output.figures(context.space.stats())


@_statement("waiters", "List who waits for what, with the nearest miss.")
def _waiters(context: Context, _: Command) -> None:
    context.output.report("waiters", context.space.waiters(), reports.WAITERS)


@_statement("holders", "List who holds which tuples.")
def _holders(context: Context, _: Command) -> None:
    context.output.report("holders", context.space.holders(), reports.HOLDERS)


@_statement("subscriptions", "List the subscriptions and groups, with their lag.")
def _subscriptions(context: Context, _: Command) -> None:
    context.output.report("subscriptions", context.space.subscriptions(), reports.SUBSCRIPTIONS)


@_statement("begin", "Begin a transaction.")
def _begin(context: Context, _: Command) -> None:
    context.begin()


@_statement("commit", "Make the transaction's takes and writes final.")
def _commit(context: Context, _: Command) -> None:
    context.end_transaction().commit()


@_statement("abort", "Undo the transaction.")
def _abort(context: Context, _: Command) -> None:
    context.end_transaction().abort()


@_statement(
    'repeat 3 { out("tick") }',
    "Run a block N times, or until something stops it.",
    operands.NUMBER,
    optional=True,
    has_block=True,
)
def _repeat(context: Context, command: Command) -> None:
    for _ in range(_operand(context, command)) if command.operand.tokens else itertools.count():
        run(context, command.block)


@_statement("print 6 * 7", "Print a value.", operands.VALUE)
def _print(context: Context, command: Command) -> None:
    context.output.value(_operand(context, command))


@_statement("help in", "Describe a statement or a topic.", operands.TOPIC, optional=True)
def _help(context: Context, command: Command) -> None:
    topic = _operand(context, command)
    context.output.text(help_on(topic, STATEMENTS) if topic else overview(STATEMENTS))


@_statement("exit", "Leave the shell.")
def _exit(context: Context, _: Command) -> None:
    context.finish()
