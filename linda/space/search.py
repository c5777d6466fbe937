"""Finding a query's matches on a shelf. A search decides which index it needs; `indexes.py` builds it.

A search starts as a scan. Once it has skipped too many rows (its *patience*) it moves to a narrower source, and has
that index built if need be:

    every row -> the rows with its label -> those with all its actuals -> those in its guard's range -> a view

A view is an index of exactly one query's matches, and the last resort. So a plain queue never has an index, no scan
is long, and all long work is the filling of an index, which goes in steps. A search may raise `Unready`; it changes
no row, so a request does all its searching before its first change.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import cast

from linda.match.query import Query
from linda.match.row import Row
from linda.match.template.form import Form
from linda.space.clock import Unready
from linda.space.indexes import Coverage, HashIndex, Order, SortedIndex, group_of
from linda.space.rows import Rows
from linda.space.shelf import Shelf

ALL = 2**62

_FIELDS = itemgetter(1)
_GLANCE = 32  # rows passed over before an index pays; about the cost of a round trip
_PATIENCE = 256  # and before a view does, which costs a pass over the whole shelf
_LONGEST_SCAN = 10_001  # matches; more than a page of them are listed from an index
_CERTAIN = -1  # in place of a patience: every row of this source matches

_LABELS = Coverage("hash on the label", None, lambda row: type(row[1][0]) is str, (0,))


def find(shelf: Shelf, query: Query, limit: int = 1, after: int = 0) -> list[Row]:
    """The oldest matches that are newer than the seq `after`."""
    if not shelf.rows.size:
        return []
    if limit == 1 and query.exact and not after and query.accepts(oldest := shelf.rows.oldest()):
        return [oldest]
    if 4 < limit <= _LONGEST_SCAN and query.exact and not shelf.indexes:
        front = list(islice(shelf.rows.after(after), limit))
        if query.template.surely_matches_all([*map(_FIELDS, front)]):
            return front
    for rows, patience in _sources(shelf, query):
        source = rows.after(after) if after else rows
        if patience == _CERTAIN:
            return list(islice(source, limit))
        if (found := _scan(source, query, limit, patience)) is not None:
            return found
    raise AssertionError("the last source is certain")


def count(shelf: Shelf, query: Query) -> int:
    """How many matches there are."""
    for rows, patience in _sources(shelf, query):
        if patience == _CERTAIN:
            return rows.size
        if rows.size <= patience and (found := _scan(rows, query, ALL, patience)) is not None:
            return len(found)
    raise AssertionError("the last source is certain")


def find_ordered(shelf: Shelf, query: Query, order: Order, limit: int) -> list[Row]:
    """The first matches by `order`, then by age."""
    few = (
        _labelled(shelf, query)
        if shelf.rows.size > _GLANCE and not shelf.indexes.ready(_name(query, order))
        else shelf.rows
    )
    if few.size <= _GLANCE and (found := _scan(few, query, ALL, _PATIENCE)) is not None:
        return sorted(found, key=lambda row: order.rank(row[1]))[:limit]
    if not (shelf.indexes.views and shelf.indexes.ready((query.identity, order))):
        index = _sorted(shelf, query, order)
        if (found := _scan(index.rows(_group(query)), query, limit, _PATIENCE)) is not None:
            return found
    view = cast(SortedIndex, shelf.indexes.build((query.identity, order), _view(query), order))
    return list(islice(view.rows(()), limit))


def neighbours(shelf: Shelf, query: Query, limit: int) -> list[Row]:
    """Some rows to compare with a query that finds nothing: those with its label first. Builds no index."""
    near = _labelled(shelf, query) if shelf.indexes.ready(_LABELS) else shelf.rows
    return list({row[0]: row for rows in (near, shelf.rows) for row in islice(rows, limit)}.values())


def prepare(shelf: Shelf, form: Form) -> None:
    """Start on the index that this form's searches would build, whatever its parameters, and keep it."""
    params = dict.fromkeys(form.parameters, 1)
    query = Query(form.resolve(params), params)
    with suppress(Unready):
        shelf.indexes.build(_name(query), _keyed(query))
    shelf.indexes[_name(query)].pinned = True


def plan(shelf: Shelf, query: Query) -> str:
    """In words, what would serve the query."""
    ranged = [_name(query, Order(span.path)) for span in query.ranges]
    for name in (query.identity, *ranged, _name(query)):
        if name in shelf.indexes:
            return shelf.indexes[name].coverage.description + (", sorted for its range" if name in ranged else "")
    if shelf.rows.size <= _GLANCE:
        return f"none: {shelf.rows.size} tuples are quicker to scan"
    return f"{_keyed(query).description}, built when a search needs it"


def _sources(shelf: Shelf, query: Query) -> Iterator[tuple[Rows, int]]:
    """Ever narrower places in which all the matches are, each with the patience that it deserves."""
    if not (shelf.indexes.views and shelf.indexes.ready(query.identity)):
        index = shelf.indexes.ready(_name(query)) if shelf.indexes else None
        if index is None:
            if not (shelf.indexes and _label(query) is not None and shelf.indexes.ready(_LABELS)):
                yield shelf.rows, _GLANCE
            if _label(query) is not None:
                yield _labelled(shelf, query), _GLANCE
            index = shelf.indexes.build(_name(query), _keyed(query))
        rows = cast(HashIndex, index).rows(_group(query))
        if query.exact:
            yield rows, _CERTAIN
        if query.ranges:
            yield rows, _GLANCE // 4
            yield from _in_range(shelf, query)
        yield rows, _PATIENCE
    yield cast(HashIndex, shelf.indexes.build(query.identity, _view(query))).rows(()), _CERTAIN


def _in_range(shelf: Shelf, query: Query) -> Iterator[tuple[Rows, int]]:
    for span in query.ranges[:2]:
        within = _sorted(shelf, query, Order(span.path)).rows(_group(query), span.low, span.high)
        if len(rows := list(islice(within, _PATIENCE))) < _PATIENCE:
            yield Rows(sorted(rows)), _PATIENCE


def _scan(rows: Iterable[Row], query: Query, limit: int, patience: int) -> list[Row] | None:
    """The first matches, or None if patience runs out. A match earns a little more; a costly guard uses it up."""
    found: list[Row] = []
    accepts = query.accepts
    patience += query.work
    for row in rows:
        if accepts(row):
            found.append(row)
            if len(found) == limit:
                break
            patience += 4 if len(found) < _LONGEST_SCAN else -patience - 1
        else:
            patience -= 1
        if patience < query.work:
            return None
    return found


def _label(query: Query) -> str | None:
    positions, actuals = query.form.positions, query.template.actuals
    return actuals[0] if positions and positions[0] == 0 and type(actuals[0]) is str else None


def _name(query: Query, order: Order | None = None) -> Hashable:
    return query.form.signature, _label(query), order


def _group(query: Query) -> Hashable:
    keys = query.template.keys
    return group_of(keys if _label(query) is None else keys[1:])


def _labelled(shelf: Shelf, query: Query) -> Rows:
    label = _label(query)
    return shelf.rows if label is None else cast(HashIndex, shelf.indexes.build(_LABELS, _LABELS)).rows(label)


def _sorted(shelf: Shelf, query: Query, order: Order) -> SortedIndex:
    name = _name(query, order)
    return cast(SortedIndex, shelf.indexes.ready(name) or shelf.indexes.build(name, _keyed(query), order))


def _keyed(query: Query) -> Coverage:
    label, fits, positions = _label(query), query.form.fits, query.form.positions
    fields = ", ".join(map(str, positions))
    description = f"hash on field{'s' * (len(positions) > 1)} {fields}" if positions else "the tuples of these types"
    return Coverage(description, label, lambda row: fits(row[1]), positions if label is None else positions[1:])


def _view(query: Query) -> Coverage:
    return Coverage("a view of this query's matches", _label(query), query.accepts, (), query)
