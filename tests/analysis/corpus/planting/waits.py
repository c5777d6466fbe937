"""Rules that make a program wait for ever: `deadlock` and `never-started`."""

import ast
from itertools import pairwise

from tests.analysis.corpus.planting.edits import Edit, altered
from tests.analysis.corpus.planting.syntax import FUNCTIONS, TAKES, WAITS, WITHS, WRITES, name_of, place


def swap_two_acquisitions(program):
    """Two functions acquire the same two things in the same order. One of them now does it the other way round."""
    pairs = [pair for function in program.all(FUNCTIONS) for pair in pairwise(_acquisitions(program, function))]
    for first, second in pairs:
        for twins in pairs:
            if twins[0] is not first and list(map(_what, twins)) == [_what(first), _what(second)]:
                one, other = _unit(program, first), _unit(program, second)
                changes = {one: other, other: one}
                releases = [_release(program, call) for call in (first, second)]
                if all(releases) and all(program.around(each, ast.Try) for each in releases):
                    changes |= {releases[0]: releases[1], releases[1]: releases[0]}
                yield Edit(changes, [first, second, *twins], stuck=2)


def drop_the_sorting(program):
    """Two of a kind were acquired in sorted order."""
    for function, calls in _two_of_a_kind(program):
        for call in program.all(ast.Call, function):
            if name_of(call) == "sorted":
                yield Edit({call: call.args[0]}, calls, stuck=2)


def drop_the_odd_one_out(program):
    """One of those who acquire two of a kind exchanged the two first."""
    for _, calls in _two_of_a_kind(program):
        keys = [ast.unparse(call.args[-1]) for call in calls]
        for branch in program.all(ast.If):
            if ast.unparse(branch.body[0]) == "{0}, {1} = ({1}, {0})".format(*keys):
                yield Edit({branch: ast.Pass()}, calls, stuck=2)


def drop_the_ticket(program):
    """A tuple that was held around two of a kind kept one contender out."""
    for function, calls in _two_of_a_kind(program):
        for ticket in _acquisitions(program, function)[:-2]:
            block = program.around(ticket, WITHS)
            rest = [item for item in block.items if item.context_expr is not ticket]
            yield Edit({block: altered(block, items=rest) if rest else block.body}, calls, stuck=2)


def split_the_pattern(program):
    """Two of a kind were held at once, by a pattern. They are now held one after the other."""
    for site in program.sites:
        if site.op == "hold" and name_of(whole := site.call.args[0]) == "pattern":
            label = ast.Constant(site.label)
            calls = [altered(site.call, args=[label, keyword.value]) for keyword in whole.keywords]
            yield Edit({program.parent(site.call): [ast.withitem(call) for call in calls]}, calls, stuck=2)


def drop_the_first_tuple(program):
    """A kind is written again after it is taken, at once or by way of other kinds. The writes that began it go."""
    writes = [site for site in program.sites if site.op in WRITES]
    needs = {write: _awaited_before(program, write) for write in writes}

    def following(label):
        found = {label}
        while more := {write.label for write in writes if needs[write] & found} - found:
            found |= more
        return found

    for label in program.labels:
        cycle = {other for other in following(label) if label in following(other)}
        seeds = [write for write in writes if write.label in cycle and not needs[write] & cycle]
        if seeds and seeds[0].label == label and any(needs[write] & cycle for write in program.of(label, WRITES)):
            waits = [site for other in cycle for site in program.of(other, TAKES | WAITS)]
            gone = {program.around(seed.call, ast.stmt): ast.Pass() for seed in seeds}
            yield Edit(gone, [site.call for site in waits], stuck=int(any(site.op in WAITS for site in waits)))


def _awaited_before(program, write):
    scope = program.scope(write.call)
    earlier = [site for site in program.sites if place(site.call) < place(write.call)]
    return {site.label for site in earlier if site.op in WAITS | {"claims"} and program.scope(site.call) is scope}


def _acquisitions(program, function):
    """The calls that wait for a tuple and keep it: `hold`, an `in_` that is undone later, or a helper in a `with`."""
    helpers = {each.name for each in program.all(FUNCTIONS) if each.decorator_list}
    return [
        call
        for call in program.all(ast.Call, function)
        if name_of(call) == "hold"
        or (name_of(call) == "in_" and _release(program, call))
        or (name_of(call) in helpers and isinstance(program.parent(call), ast.withitem))
    ]


def _release(program, call):
    """The later call in the same function that writes back what an `in_` took, or None."""
    if name_of(call) != "in_":
        return None
    later = [
        write.call
        for write in program.of(program.site(call).label, {"out"})
        if program.scope(write.call) is program.scope(call) and place(write.call) > place(call)
    ]
    return next((each for each in later if _what(each) == _what(call)), later[0] if later else None)


def _two_of_a_kind(program):
    for function in program.all(FUNCTIONS):
        calls = _acquisitions(program, function)[-2:]
        sites = [program.site(call) for call in calls]
        if len(sites) == 2 and all(sites) and sites[0].label == sites[1].label:
            yield function, calls


def _what(call):
    return [ast.unparse(argument) for argument in call.args]


def _unit(program, call):
    """What moves when a call does: its item of a `with`, or its statement."""
    return program.around(call, (ast.withitem, ast.stmt))
