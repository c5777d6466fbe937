"""The table of statements. Parsing, help, completion and highlighting all read it.

To add a statement, write one function here under `@_statement`. The order here is the order in `help`.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from linda.wire.protocol import PAGE
from linda_client import Match
from linda_shell import looking, operands, reports
from linda_shell.context import DEAD, Context, Status
from linda_shell.grammar import Assignment, Clause, Command, Declaration, InvalidStatement, Operand, Statement, Step
from linda_shell.help import help_on, overview
from linda_shell.operands import CAUSE, LIMIT, ORDER_BY, SEQ, STATE, SUBSCRIPTION, TEMPLATE, TIMEOUT, TIMES, WHERE
from linda_shell.reports import counted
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


def _choice(context: Context, command: Command) -> tuple[Any, dict[str, Any]]:
    """The template and the options of `retry` or `clear`. The word alone is refused, since it may be a slip."""
    if not command.operand.tokens and command.clauses.keys() <= {STATE.name}:
        word = command.statement.name
        raise InvalidStatement(f"{word} needs a template, a cause or a seq; for every tuple, write {word} (...)")
    template, _, options = _search(context, command)
    return template, looking.with_known_cause(context, options)


def _ended(context: Context, done: bool, success: str, failure: str) -> None:
    """Report a statement that ends something. To find nothing to end is like finding no match."""
    context.output.outcome(done, success if done else failure)
    if not done:
        context.status = Status.NO_MATCH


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


@_statement(
    'ls("job", ...) limit 10', "List the matches, oldest first.", TEMPLATE, *(WHERE, STATE, LIMIT, TIMES), optional=True
)
def _ls(context: Context, command: Command) -> None:
    template, _, options = _search(context, command)
    limit = options.pop(LIMIT.name, context.output.page)
    if options.pop(TIMES.name, False):
        listed = looking.list_with_times(context, template, limit, options)
    else:
        context.output.listing(matches := context.space.rd_many(template, limit=limit, **options))
        listed = len(matches)
    if listed == context.output.page and (total := context.space.count(template, **options)) > listed:
        context.output.note(f"the oldest {listed} of {total:,}; add `limit N` for more")


@_statement('explain("job", 1.0)', "Show a template's index and its nearest misses.", TEMPLATE, WHERE)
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
    context.output.note(f"imported {counted(count, 'tuple')}")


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
    context.output.note(f"exported {counted(count, 'tuple')}")


@_statement("use jobs", "Work in another space.", operands.SPACE)
def _use(context: Context, command: Command) -> None:
    context.use(_operand(context, command))


@_statement("spaces", "List the spaces, with their counts.", None, operands.COUNTS)
def _spaces(context: Context, command: Command) -> None:
    if _options(context, command).get(operands.COUNTS.name, context.output.is_for_person):
        looking.list_spaces(context)
    else:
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


@_statement("why", "Show waiters, nearest misses, holders, deadlocks.")
def _why(context: Context, _: Command) -> None:
    looking.explain_waits(context)


@_statement("release 9f2c41d07be3a655", "Abort a transaction that `holders` lists.", operands.HOLDER)
def _release(context: Context, command: Command) -> None:
    id = _operand(context, command)
    done = context.space_for("release").release(id)
    _ended(context, done, f"released {id}", f"no transaction {id} holds anything here; `holders` lists them")


@_statement(
    'dead ("job", ?n) limit 5',
    "List the dead tuples, with their causes.",
    TEMPLATE,
    *(WHERE, CAUSE, SUBSCRIPTION, SEQ._replace(summary="Show this one, with the whole of its error."), LIMIT),
    optional=True,
)
def _dead(context: Context, command: Command) -> None:
    template, _, options = _search(context, command)
    looking.list_dead(context, template, looking.with_known_cause(context, options))


@_statement(
    'retry ("job", ?n) where n > 0',
    "Send dead tuples back to where they died.",
    TEMPLATE,
    *(WHERE, CAUSE, SUBSCRIPTION, SEQ),
    optional=True,
)
def _retry(context: Context, command: Command) -> None:
    template, options = _choice(context, command)
    count = context.space_for("retry", context.space_name.removesuffix(DEAD))._mend_some("retry", template, **options)
    context.output.outcome(count, f"sent {counted(count, 'dead tuple')} back")


@_statement(
    'clear ("job", ...) state dead',
    "Remove the matches that nobody holds, or dead ones.",
    TEMPLATE,
    *(WHERE, operands.CLEARED_STATE, CAUSE, SEQ),
    optional=True,
)
def _clear(context: Context, command: Command) -> None:
    template, options = _choice(context, command)
    name = context.space_name
    if options.get(STATE.name, "dead" if CAUSE.name in options else "any") == "dead":
        name, options[STATE.name] = context.dead_space.name, "any"
    count = context.space_for("clear", name)._mend_some("clear", template, **options)
    context.output.outcome(count, f"removed {counted(count, 'tuple')} from {name}")


@_statement(
    "evals state failed",
    "List the evals that are kept, newest first.",
    None,
    *(operands.EVAL_STATE, LIMIT._replace(summary="Only the newest N.")),
)
def _evals(context: Context, command: Command) -> None:
    options, space, page = _options(context, command), context.space, context.output.page
    listed = space.evals(options.get(STATE.name), limit=options.get(LIMIT.name, page or PAGE))
    context.output.report("evals", listed, reports.EVALS)
    if LIMIT.name not in options and len(listed) == page:
        context.output.note(f"the newest {page}; add `limit N` for more")


@_statement("cancel 5be07a1c93d24f6680c1e7aa", "Cancel an eval that `evals` lists.", operands.EVAL, operands.STOP)
def _cancel(context: Context, command: Command) -> None:
    id = _operand(context, command)
    done = context.space_for("cancel").handle(id).cancel(**_options(context, command))
    _ended(context, done, f"cancelled {id}", f"the eval {id} had already ended")


@_statement("schedules", "List the schedules.")
def _schedules(context: Context, _: Command) -> None:
    context.output.report("schedules", context.space.schedules(), reports.SCHEDULES)


@_statement("unschedule nightly", "End a schedule.", operands.SCHEDULE)
def _unschedule(context: Context, command: Command) -> None:
    name = _operand(context, command)
    done = context.space_for("unschedule").unschedule(name)
    _ended(context, done, f"ended the schedule {name}", f"there is no schedule {name} here; `schedules` lists them")


@_statement("unsubscribe billing", "End a durable subscription or a group.", operands.DURABLE)
def _unsubscribe(context: Context, command: Command) -> None:
    name = _operand(context, command)
    done = context.space_for("unsubscribe").unsubscribe(name)
    _ended(context, done, f"ended {name}", f"there is no durable subscription or group {name} here")


@_statement("drop scratch", "Remove a space, with all that is in it.", operands.SPACE)
def _drop(context: Context, command: Command) -> None:
    space = context.space_for("drop", _operand(context, command))
    survey = space._look("survey")
    space.drop()
    _ended(context, survey["exists"], f"dropped {space.name}", f"there is no space {space.name}")
    if survey["dead"]:
        context.output.note(f"{space.name}{DEAD} is a space of its own, and has {counted(survey['dead'], 'tuple')}")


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
