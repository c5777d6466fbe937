"""An edit of a syntax tree, and the text that results, with the lines on which the mistake shows."""

import ast
import copy
from dataclasses import dataclass


@dataclass
class Edit:
    """`changes` maps nodes to what stands in their place: a node, or a list of them.

    `blamed` has the nodes, old or new, at which a finding is right. `stuck` is how many calls, at least, then wait for
    ever when the program runs; 0 makes no claim.
    """

    changes: dict
    blamed: list
    stuck: int = 0


def altered(node, **fields):
    """A node like this one but for these fields. Other children are shared, so they can still be blamed."""
    twin = copy.copy(node)
    vars(twin).update(fields)
    return twin


def statements(text):
    return ast.parse(text).body


def apply(tree, edit):
    """The edited program's text, and the lines of the blamed nodes in it. The tree is left as it is."""
    marked = set()

    def rebuild(node, changes):
        if isinstance(node, list):
            parts = [rebuild(each, changes) for each in node]
            return [each for part in parts for each in (part if isinstance(part, list) else [part])]
        if not isinstance(node, ast.AST):
            return node
        if node in changes:
            # What replaces a node may contain it, or a node with which it changes places.
            new = changes[node]
            result = rebuild(new, {old: to for old, to in changes.items() if old is not node and old is not new})
        else:
            result = altered(node, **{name: rebuild(value, changes) for name, value in ast.iter_fields(node)})
        if node in edit.blamed and not isinstance(result, list):
            marked.add(result)
        return result

    edited = ast.fix_missing_locations(rebuild(tree, edit.changes))
    source = ast.unparse(edited) + "\n"
    pairs = zip(ast.walk(edited), ast.walk(ast.parse(source)), strict=True)
    return source, frozenset(parsed.lineno for node, parsed in pairs if node in marked)
