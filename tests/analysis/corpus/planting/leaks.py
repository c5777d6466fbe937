"""Rules that lose a tuple or pile them up: `lost-on-error` and `never-taken`."""

import ast

from tests.analysis.corpus.planting.edits import Edit, altered, statements
from tests.analysis.corpus.planting.syntax import FUNCTIONS, LOOPS, READS, TAKES, WITHS, WRITES, name_of, option

HARMLESS = {"sleep", "append", "upper", "dict"} | WRITES | TAKES | READS
READ_FOR_TAKE = {"in_": "rd", "inp": "rdp", "in_many": "rd_many"}


def take_instead_of_holding(program):
    """A `hold` around code that can fail becomes an `in_` before it and an `out` after it."""
    for block in program.all(WITHS):
        *outer, item = block.items
        site = program.site(item.context_expr)
        if site and site.op == "hold" and site.fields and not site.types and _can_fail(block.body):
            take, give = (_renamed(site.call, op, keywords=[]) for op in ("in_", "out"))
            first, last = (ast.Expr(ast.Await(c) if isinstance(block, ast.AsyncWith) else c) for c in (take, give))
            body = [first, *_followed_by(block.body, [last])]
            yield Edit({block: altered(block, items=outer, body=body) if outer else body}, [take, *_exits(body)])


def drop_the_finally(program):
    """The `out` that undoes an `in_` no longer runs if the code between them fails."""
    for block in program.all(ast.Try):
        give = program.site(block.finalbody[0]) if block.finalbody else None
        if give and give.op == "out" and _can_fail(block.body):
            takes = [site.call for site in program.of(give.label, {"in_"}) if site.call.lineno < block.lineno]
            yield Edit({block: _followed_by(block.body, block.finalbody)}, [takes[-1], *_exits(block.body)])


def drop_the_transaction(program):
    """A transaction that takes tuples, may raise, and writes them back, becomes plain calls."""
    for block in program.all(WITHS):
        item = block.items[0]
        if name_of(item.context_expr) == "transaction" and program.all(ast.Raise, block):
            takes = [call for call in program.all(ast.Call, block) if name_of(call) == "in_"]
            plain = ast.Assign([item.optional_vars], item.context_expr.func.value)
            yield Edit({block: [plain, *block.body]}, [*takes, *_exits(block.body)])


def return_in_between(program):
    """A function now may return between an `in_` and the `out` that undoes it."""
    return _leave_in_between(program, "if os.path.exists('stop'): return")


def raise_in_between(program):
    """A function now may raise between an `in_` and the `out` that undoes it."""
    return _leave_in_between(program, "if not os.path.exists('data'): raise FileNotFoundError('data')")


def drop_the_expiry(program):
    """A loop wrote, with `ttl` or `replace`, a kind that is only read. The option goes."""
    for label in program.labels:
        bounded = [site for site in program.of(label, WRITES) if option(site.call, "ttl", "replace")]
        if len(bounded) == 1 and program.of(label, {"rd", "rdp", "rd_many"}) and not program.of(label, TAKES):
            call = bounded[0].call
            if program.around(call, LOOPS):
                yield Edit({option(call, "ttl", "replace"): []}, [call])


def read_instead_of_taking(program):
    """The only call that took a kind, which a loop writes, now reads it."""
    for label in program.labels:
        takes, writes = program.of(label, TAKES), [site.call for site in program.of(label, {"out"})]
        looped = [call for call in writes if program.around(call, LOOPS)]
        bounded = any(option(call, "ttl", "replace", "once") for call in writes)
        if looped and not bounded and len(takes) == 1 and takes[0].op in READ_FOR_TAKE:
            yield Edit({takes[0].call: _renamed(takes[0].call, READ_FOR_TAKE[takes[0].op])}, looped)


def _leave_in_between(program, text):
    for take in program.sites:
        function, statement = program.around(take.call, FUNCTIONS), program.around(take.call, ast.stmt)
        if take.op != "in_" or not function or program.around(take.call, WITHS):
            continue
        block = program.parent(statement).body
        later = [program.site(each) for each in block[block.index(statement) + 1 :]]
        if any(site and (site.op, site.label) == ("out", take.label) for site in later):
            leave, first_import = statements(text), program.all((ast.Import, ast.ImportFrom))[0]
            changes = {statement: [statement, *leave], first_import: [*statements("import os"), first_import]}
            yield Edit(changes, [take.call, *_exits(leave)])


def _renamed(call, op, **fields):
    return altered(call, func=altered(call.func, attr=op), **fields)


def _nodes(body):
    return [node for statement in body for node in ast.walk(statement)]


def _exits(body):
    """Each `return` and `raise` that leaves the body early."""
    early = _nodes(body[:-1] if isinstance(body[-1], ast.Return) else body)
    return [node for node in early if isinstance(node, ast.Return | ast.Raise)]


def _can_fail(body):
    risky = (isinstance(node, ast.Yield) or name_of(node) not in {None, *HARMLESS} for node in _nodes(body))
    return any(risky) or bool(_exits(body))


def _followed_by(body, cleanup):
    """The body and then the cleanup, which comes before a last `return`, as its author would put it."""
    if not isinstance(body[-1], ast.Return):
        return [*body, *cleanup]
    keep, give = statements("result = None\nreturn result")
    return [*body[:-1], altered(keep, value=body[-1].value), *cleanup, give]
