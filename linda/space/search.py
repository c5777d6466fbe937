"""Finding a query's matches on a shelf. A search decides which index it needs; `indexes.py` builds it.

A search starts as a scan. Once it has skipped too many rows (its *patience*) it moves to a narrower source, and has
that index built if need be:

    every row -> the rows with its label -> those with all its actuals -> those in its guard's range -> a view

An index on some positions serves every label and every value of a parameter. A view is an index of exactly one query's
matches, so it must pay for itself: the query scans the narrowest other source to its end, until such scans have cost
as much as the view would. The same goes for an index that would push out another.

A long scan pauses, and its space is locked meanwhile. A shelf that cannot be locked gets the index at once instead.
A search may raise `Unready`; it changes no row, so a request does all its searching before its first change.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import NamedTuple, cast

from linda import effort
from linda.match.query import Query
from linda.match.row import Row
from linda.match.template.form import Form
from linda.space.clock import Unready
from linda.space.indexes import Coverage, HashIndex, Order, SortedIndex
from linda.space.rows import Rows
from linda.space.shelf import Shelf

ALL = 2**62

_FIELDS = itemgetter(1)
_GLANCE = 32  # rows passed over before an index pays; about the cost of a round trip
_PATIENCE = 256  # and before a view might, which costs a pass over the whole shelf
_CERTAIN = -1  # in place of a patience: every row of this source matches

_LABELS = Coverage("hash on the label", lambda row: type(row[1][0]) is str, (0,))


class _Source(NamedTuple):
    """Rows among which all the matches are."""

    rows: Iterable[Row]
    patience: int
    lacking: Hashable = None  # the name of the index that would spare this scan


def find(shelf: Shelf, query: Query, limit: int = 1, after: int = 0) -> list[Row]:
    """The oldest matches that are newer than the seq `after`."""
    if not shelf.rows.size:
        return []
    if query.exact and not shelf.expired_by:
        if limit == 1 and not after:
            keys = query.template.keys  # a label alone goes to the front first, so that a queue's index falls idle
            if len(keys) > 1 and (index := shelf.indexes.ready(query.form.signature)):
                return cast(HashIndex, index).oldest(keys)
            if query.accepts(oldest := shelf.rows.oldest()):
                return [oldest]
        elif limit > 4 and not (shelf.indexes or shelf.shared) and (front := _front(shelf, query, limit, after)):
            return front
    return _first(shelf, _sources(shelf, query, after), query, limit)


def count(shelf: Shelf, query: Query) -> int:
    """How many matches there are."""
    for source in _sources(shelf, query, 0):
        size = source.rows.size if isinstance(source.rows, Rows) else 0
        if source.patience == _CERTAIN:
            return sum(1 for _ in _unexpired(shelf, source.rows)) if shelf.expired_by else size
        if size <= source.patience and (found := _scan(shelf, source, query, ALL, bonus=-1)) is not None:
            return len(found)
    raise AssertionError("the last source is certain")


def find_ordered(shelf: Shelf, query: Query, order: Order, limit: int) -> list[Row]:
    """The first matches by `order`, then by age."""
    few = (
        _labelled(shelf, query)
        if shelf.rows.size > _GLANCE and not shelf.indexes.ready(_name(query, order))
        else shelf.rows
    )
    if few.size <= _GLANCE and (found := _scan(shelf, _Source(few, ALL), query, ALL)) is not None:
        return sorted(found, key=lambda row: order.rank(row[1]))[:limit]
    return _first(shelf, _ordered_sources(shelf, query, order), query, limit)


def first_among(shelf: Shelf, rows: Iterable[Row], query: Query) -> list[Row]:
    """The first match among some of a shelf's rows, however long the scan."""
    return _scan(shelf, _Source(rows, ALL), query, 1) or []


def neighbours(shelf: Shelf, query: Query, limit: int) -> list[Row]:
    """Some rows to compare with a query that finds nothing: those with its label first. Builds no index."""
    near = _labelled(shelf, query) if shelf.indexes.ready(_LABELS) else shelf.rows
    sample = {row[0]: row for rows in (near, shelf.rows) for row in islice(_unexpired(shelf, rows), limit)}
    return list(sample.values())


def prepare(shelf: Shelf, form: Form) -> None:
    """Start on the index that this form's searches would build, whatever its parameters, and keep it."""
    params = dict.fromkeys(form.parameters, 1)
    query = Query(form.resolve(params), params)
    with suppress(Unready):
        _hashed(shelf, query)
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


def _sources(shelf: Shelf, query: Query, after: int) -> Iterator[_Source]:
    """Ever narrower sources of the matches that are newer than a seq, by age."""
    indexes, keys = shelf.indexes, query.template.keys
    if not (indexes.views and indexes.ready(query.identity)):
        if not (indexes and indexes.ready(_name(query))):
            if not (indexes and _label(query) is not None and indexes.ready(_LABELS)):
                yield _Source(_newer(shelf.rows, after), _GLANCE)
            if _label(query) is not None:
                yield _Source(_newer(_labelled(shelf, query), after), _GLANCE)
            if indexes.full and not indexes.pays(_name(query)):
                yield _Source(_newer(_labelled(shelf, query), after), ALL, _name(query))
        rows = _hashed(shelf, query).rows(keys)
        if query.exact:
            yield _Source(_newer(rows, after), _CERTAIN)
        yield _Source(_newer(rows, after), _GLANCE // 4 if query.ranges else _PATIENCE)
        ranged = []
        for span in () if shelf.shared else query.ranges[:2]:
            index = _sorted(shelf, query, Order(span.path))
            ranged.append((index, span))
            yield _Source(index.by_age(keys, span, after), _PATIENCE)
        if not indexes.pays(query.identity):
            narrowest = _newer(rows, after)
            if ranged:
                index, span = min(ranged, key=lambda pair: pair[0].breadth(keys, pair[1]))
                narrowest = index.by_age(keys, span, after)
            yield _Source(narrowest, ALL, query.identity)
    yield _Source(_newer(cast(HashIndex, indexes.build(query.identity, _view(query))).rows(()), after), _CERTAIN)


def _ordered_sources(shelf: Shelf, query: Query, order: Order) -> Iterator[_Source]:
    """Ever narrower sources of the matches, in an order."""
    indexes, name = shelf.indexes, (query.identity, order)
    if not (indexes.views and indexes.ready(name)):
        index = _sorted(shelf, query, order)
        yield _Source(index.by_rank(query.template.keys), _PATIENCE)
        if not indexes.pays(name):
            yield _Source(index.by_rank(query.template.keys), ALL, name)
    yield _Source(cast(SortedIndex, indexes.build(name, _view(query), order)).by_rank(()), _CERTAIN)


def _first(shelf: Shelf, sources: Iterator[_Source], query: Query, limit: int) -> list[Row]:
    for source in sources:
        if source.patience == _CERTAIN:
            return list(islice(_unexpired(shelf, source.rows), limit))
        if (found := _scan(shelf, source, query, limit)) is not None:
            return found
    raise AssertionError("the last source is certain")


def _front(shelf: Shelf, query: Query, limit: int, after: int) -> list[Row] | None:
    """The oldest rows if they all match, as in a plain queue. That is much quicker to check in bulk."""
    rows, front = islice(shelf.rows.after(after), limit), list[Row]()
    while chunk := list(islice(rows, effort.CHUNK)):
        if not query.template.surely_matches_all([*map(_FIELDS, chunk)]):
            return None
        if front:
            effort.spend(len(chunk) // 2)
        front += chunk
    return front


def _scan(shelf: Shelf, source: _Source, query: Query, limit: int, bonus: int = 4) -> list[Row] | None:
    """The first matches, or None if patience runs out. Each row and its guard use some up, and a match earns more."""
    found: list[Row] = []
    accepts, patience = query.accepts, source.patience
    spent = reported = 0
    for row in _unexpired(shelf, source.rows):
        work = query.work
        if accepts(row):
            found.append(row)
            if len(found) == limit:
                break
            patience += 1 + bonus
        spent += 1 + query.work - work
        if spent > patience:
            return None
        if spent - reported >= effort.CHUNK:
            if shelf.shared:
                return None
            effort.spend(spent - reported)
            reported = spent
    if source.lacking is not None:
        shelf.indexes.miss(source.lacking, spent)
    return found


def _newer(rows: Rows, after: int) -> Iterable[Row]:
    return rows.after(after) if after else rows


def _unexpired(shelf: Shelf, rows: Iterable[Row]) -> Iterable[Row]:
    return _outliving(rows, shelf.expired_by, shelf.shared) if shelf.expired_by else rows


def _outliving(rows: Iterable[Row], time: float, shared: bool) -> Iterator[Row]:
    for seen, row in enumerate(rows, 1):
        metadata = row[4]
        if metadata is None or metadata.expires is None or metadata.expires > time:
            yield row
        if not (seen % effort.CHUNK or shared):
            effort.spend(effort.CHUNK // 4)


def _label(query: Query) -> str | None:
    positions, actuals = query.form.positions, query.template.actuals
    return actuals[0] if positions and positions[0] == 0 and type(actuals[0]) is str else None


def _name(query: Query, order: Order | None = None) -> Hashable:
    return query.form.signature if order is None else (query.form.signature, order)


def _labelled(shelf: Shelf, query: Query) -> Rows:
    label = _label(query)
    return shelf.rows if label is None else cast(HashIndex, shelf.indexes.build(_LABELS, _LABELS)).rows((label,))


def _hashed(shelf: Shelf, query: Query) -> HashIndex:
    indexes, name = shelf.indexes, _name(query)
    return cast(HashIndex, indexes.ready(name) or indexes.build(name, _keyed(query), usual=query.template.keys))


def _sorted(shelf: Shelf, query: Query, order: Order) -> SortedIndex:
    name = _name(query, order)
    return cast(SortedIndex, shelf.indexes.ready(name) or shelf.indexes.build(name, _keyed(query), order))


def _keyed(query: Query) -> Coverage:
    fits, positions = query.form.fits, query.form.positions
    fields = ", ".join(map(str, positions))
    description = f"hash on field{'s' * (len(positions) > 1)} {fields}" if positions else "the tuples of these types"
    return Coverage(description, lambda row: fits(row[1]), positions)


def _view(query: Query) -> Coverage:
    return Coverage("a view of this query's matches", query.accepts, (), query)
