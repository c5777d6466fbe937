"""Rules that make a slip in one label, field, name or guard."""

import ast
import re

from tests.analysis.corpus.planting.edits import Edit, altered
from tests.analysis.corpus.planting.syntax import READS, TAKES, WRITES, is_text, name_of, option, type_node

ANOTHER_TYPE = {"int": "float", "float": "int", "str": "int"}


def write_another_number_type(program):
    """One of a kind's several producers writes an int for a float, or a float for an int."""
    for label in program.labels:
        writes = program.of(label, {"out", "publish"})
        asked = {pair for site in program.of(label, TAKES | READS) for pair in site.types.items()}
        for write in writes if len(writes) > 1 else []:
            for at, name in sorted(asked):
                if name != "str":
                    field, other = write.fields[at], ANOTHER_TYPE[name]
                    if isinstance(field, ast.Constant):
                        wrong = ast.Constant({"int": int, "float": float}[other](field.value))
                    else:
                        wrong = ast.Call(ast.Name("round" if other == "int" else other, ast.Load()), [field], [])
                    yield Edit({field: wrong}, [write.call])


def compare_with_another_type(program):
    """A guard compares a typed formal with a constant. A number gains quotes, or a string becomes a number."""
    for call, guard, formals, stuck in _guards(program):
        tree = ast.parse(guard.value, mode="eval") if is_text(guard) else guard
        both = isinstance(tree.body, ast.BoolOp) and isinstance(tree.body.op, ast.And)
        for part in tree.body.values if both else [tree.body]:
            if not isinstance(part, ast.Compare) or not isinstance(part.ops[0], ast.Eq | ast.Lt | ast.Gt | ast.GtE):
                continue
            constant = part.comparators[0]
            if formals.get(ast.unparse(part.left)) and isinstance(constant, ast.Constant):
                wrong = ast.Constant(len(constant.value) if is_text(constant) else str(constant.value))
                if is_text(guard):
                    text = guard.value[: constant.col_offset] + ast.unparse(wrong)
                    yield Edit({guard: ast.Constant(text + guard.value[constant.end_col_offset :])}, [call], stuck)
                else:
                    yield Edit({constant: wrong}, [call], stuck)


def misspell_an_attribute(program):
    """A binding is read from a match under a name that no formal has."""
    names = {name for site in program.sites for name in site.formals}
    for node in program.all(ast.Attribute):
        if node.attr in names and ast.unparse(node.value) != "self":
            yield Edit({node: altered(node, attr=_misspelt(node.attr))}, [node])


def misspell_an_option(program):
    """`order_by=` or `by=` gives a name that no formal has."""
    for site in program.sites:
        if keyword := option(site.call, "order_by", "by"):
            yield Edit({keyword.value: ast.Constant(_misspelt(keyword.value.value))}, [site.call])


def misspell_a_template_label(program):
    """A template asks for a label that nothing writes."""
    for site in _readers(program):
        if site.text:
            yield _retyped(site, site.text.value.replace(site.label, _misspelt(site.label)))
        else:
            yield Edit({site.fields[0]: ast.Constant(_misspelt(site.label))}, [site.call], _stuck(site))


def misspell_a_tuple_label(program):
    """A tuple gets a label that nothing asks for."""
    for site in program.sites:
        if site.op in WRITES:
            yield Edit({site.fields[0]: ast.Constant(_misspelt(site.label))}, [site.call])


def ask_for_one_more_field(program):
    """A template is longer than the tuples of its kind."""
    for site in _readers(program):
        if site.text:
            yield _retyped(site, site.text.value.replace(")", ", ?int)", 1))
        else:
            last = site.fields[-1]
            yield Edit({last: [last, ast.Name("int", ast.Load())]}, [site.call], _stuck(site))


def ask_for_another_type(program):
    """A formal has a type that no producer writes there."""
    for site in _readers(program):
        later = [write.call for write in program.of(site.label, WRITES) if write.call.lineno > site.call.lineno]
        if any(program.scope(call) is program.scope(site.call) for call in later):
            continue  # what it writes back may have the new type too, and then one producer would match
        if site.text:
            for found in re.finditer(r"(?<=:)(int|float|str)", site.text.value.partition(" not ")[0]):
                text = site.text.value
                yield _retyped(site, text[: found.start()] + ANOTHER_TYPE[found[0]] + text[found.end() :])
        for name in filter(None, map(type_node, site.fields)):
            yield Edit({name: altered(name, id=ANOTHER_TYPE[name.id])}, [site.call], _stuck(site))


def break_the_notation(program):
    """A template's text lacks its last parenthesis or a colon, or its call lacks a parameter."""
    for site in _readers(program):
        if site.text:
            text, call = site.text.value, program.parent(site.text)
            for wrong in ("".join(text.rsplit(")", 1)), text.replace(":", " ", 1)):
                if wrong != text:
                    yield Edit({site.text: ast.Constant(wrong)}, [site.call, call])
            for keyword in call.keywords:
                yield Edit({keyword: []}, [site.call, call])


def break_the_guard(program):
    """A guard's text names what nothing binds, or has `=` for a comparison."""
    for call, guard, _, _ in _guards(program):
        if is_text(guard):
            yield Edit({guard: ast.Constant(re.sub(r"^\w+", lambda name: _misspelt(name[0]), guard.value))}, [call])
            yield Edit({guard: ast.Constant(re.sub(r"[<>=]=?", "=", guard.value, count=1))}, [call])


def _misspelt(word):
    return word[:-1] if len(word) > 3 else word + word[-1]


def _readers(program):
    """The first site of each call that asks for tuples. `count` is left out, since it may well expect none."""
    sites = [site for site in reversed(program.sites) if site.op in (TAKES | READS) - {"count"}]
    return list({site.call: site for site in sites}.values())[::-1]


def _stuck(site):
    return int(site.op in {"in_", "rd", "hold", "claim"})


def _retyped(site, text):
    return Edit({site.text: ast.Constant(text)}, [site.call], _stuck(site))


def _guards(program):
    """Each call with a guard, that guard, the types of its formals, and whether the call waits for a match."""
    for site in _readers(program):
        if keyword := option(site.call, "where"):
            yield site.call, keyword.value, site.formals, _stuck(site)
    for call in program.all(ast.Call):
        if name_of(call) == "on" and (keyword := option(call, "when")):
            arguments = program.parent(call).args.args
            yield call, keyword.value, {each.arg: getattr(each.annotation, "id", None) for each in arguments}, 0
