"""Large containers stay encoded in a server, and behave as if they did not."""

import tracemalloc
from contextlib import contextmanager

import pytest
from hypothesis import given, settings

from linda import effort
from linda.engine.ops.lookup import _fitting
from linda.errors import LimitExceeded
from linda.limits import DEFAULT_LIMITS, UNLIMITED, Limits
from linda.match.query import make_query
from linda.match.query_index import QueryIndex
from linda.match.values.canonical import key, weigh
from linda.match.values.packed import PackedFields, recent
from linda.match.values.printing import show_tuple
from linda.space.records import pack_each, pack_rows
from linda.wire import cbor, tables
from linda.wire.clipping import clip_tuple
from linda.wire.message import check_sizes
from linda.wire.rows import wire_rows
from tests.match.strategies import values
from tests.values.batches import LARGE, PAD, assert_same

QUERIES = [
    ("('v', ?, ?)", None),
    ("('v', ?:dict, ?:int)", None),
    ("('v', ?:list, ?)", None),
    ("('v', ?:Page, ?)", None),
    ("('v', ?:list[str], ?)", None),
    ("('v', ?:dict[str, any], ?)", None),
    ("('v', whole, ?)", None),
    ("('v', [pad, ?], ?)", None),
    ("('v', [?, part], ?)", None),
    ("('v', {'pad': ?:str, 'part': ?}, ?)", None),
    ("('v', ?x, ?x)", None),
    ("('v', ?x, ?)", "x == whole"),
    ("('v', ?x, ?)", "x.pad == pad"),
    ("('v', ?x, ?)", "len(x) == 2 and pad in x"),
    ("('v', [?, ?x], ?)", "x == part"),
    ("(...)", {"selector": "pad LIKE 'long%'"}),
]


def document(number):
    return {"url": f"/pages/{number}", "links": [{"url": f"/pages/{link}", "follow": True} for link in range(19)]}


def kept(tuples):
    return cbor.unpack_many(cbor.loads(cbor.dumps([cbor.pack_fields(fields) for fields in tuples])))


def row_of(fields, seq=1):
    return seq, fields, 1.0, "writer", None


@contextmanager
def metered():
    reports = []
    token = effort.METER.set(reports.append)
    try:
        yield reports
    finally:
        effort.METER.reset(token)


def check_alike(whole, part):
    fields = ("v", whole, whole)
    (packed,) = kept([fields])
    assert type(packed) is PackedFields
    assert_same([packed, packed[:]], [fields] * 2)
    assert (key(packed), show_tuple(packed)) == (key(fields), show_tuple(fields))
    assert clip_tuple(packed)[:10] == clip_tuple(fields)[:10]
    for text, where in QUERIES:
        query, index = make_query(text, where, {"whole": whole, "part": part, "pad": PAD}), QueryIndex()
        index.add(query, "waiter")
        assert query.accepts(row_of(packed)) == query.accepts(row_of(fields)), (text, where)
        assert query.template.miss(packed) == query.template.miss(fields)
        assert index.candidates(packed) == index.candidates(fields)


@pytest.mark.parametrize("whole", LARGE, ids=lambda value: type(value).__name__)
def test_every_kind_of_container_matches_as_it_would_decoded(whole):
    check_alike(whole, 0)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(values)
def test_any_value_in_a_large_container_matches_as_it_would_decoded(part):
    check_alike([PAD, part], part)
    check_alike({"pad": PAD, "part": part}, part)


def test_carrying_a_tuple_decodes_nothing():
    tuples = kept([("page", n, document(n)) for n in range(tables.FEWEST)])
    rows, before = [row_of(fields, seq) for seq, fields in enumerate(tuples)], recent.work
    query, index = make_query("('page', ?n, ?:dict)", "n >= 0", {}), QueryIndex()
    index.add(query, "waiter")
    assert all(query.accepts(row) and index.candidates(row[1]) and weigh(row[1]) for row in rows)
    assert query.template.surely_matches_all(tuples)
    assert cbor.dumps([wire_rows(rows), pack_rows(rows), list(pack_each(rows))])
    assert recent.work == before


@pytest.mark.parametrize(("text", "where"), [("(?page)", "page.url == ''"), ("({'url': '', 'links': ?})", None)])
def test_queries_share_one_decoding_and_the_first_counts_it_as_work(text, where):
    row = row_of(*kept([(document(1),)]))
    first, second = make_query(text, where, {}), make_query(text, where, {})
    assert not first.accepts(row)
    decoding = recent.work
    assert not second.accepts(row)
    assert recent.work == decoding
    assert first.work > second.work


@pytest.mark.parametrize("value", [document(1), [[n] for n in range(40_000)]], ids=["large", "vast"])
def test_a_tuple_weighs_about_what_it_takes(value):
    many = 200 if type(value) is dict else 1
    frame = cbor.dumps([["page", 1, value]] * many)
    tracemalloc.start()
    try:
        tuples = cbor.unpack_many(cbor.loads(frame))
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.7 < sum(map(weigh, tuples)) / taken < 1.5
    assert many == 1 or taken < 2 * len(frame)


VAST = {
    "tuples": [["v", n] for n in range(30_000)],
    "tagged tuples": [["v", cbor.pack((n,))] for n in range(10_000)],
    "lists": [[[[n] for n in range(30_000)]]],
    "a tree": [[[[[[n] for n in range(30)] for _ in range(30)] for _ in range(60)]]],
    "a set": [[cbor.pack({(n,) for n in range(10_000)})]],
    "a map": [[dict.fromkeys(range(30_000))]],
}


@pytest.mark.parametrize("shape", VAST)
def test_reading_a_request_reports_its_effort_and_reading_the_store_never_does(shape):
    data = cbor.dumps(VAST[shape])
    with metered() as decoding:
        plain = cbor.loads(data, DEFAULT_LIMITS)
    with metered() as checking:
        tuples = cbor.unpack_many(plain, DEFAULT_LIMITS)
    for reports in (decoding, checking):
        assert sum(reports) > 5000
        assert max(reports) <= 2500
    with metered() as later:
        assert cbor.unpack_many(cbor.loads(data, UNLIMITED), UNLIMITED) == tuples
        assert all(key(fields) and weigh(fields) and cbor.dumps(cbor.pack_fields(fields)) for fields in tuples)
    assert not later


def test_a_batch_of_flat_tuples_is_not_held_twice():
    plain = [["v", n] for n in range(1000)]
    tuples = cbor.unpack_many(plain)
    assert all(left is right for left, right in zip(plain, tuples, strict=True))
    assert cbor.unpack_many(plain) == tuples


@pytest.mark.parametrize("as_table", [False, True])
def test_a_tuple_that_is_too_large_is_found_among_many(as_table):
    tuples = [["v", [PAD]] for _ in range(1500)]
    tuples[1200][1] *= 3
    args = {"tuples": {"width": 2, "fields": [field for each in tuples for field in each]} if as_table else tuples}
    check_sizes(args, Limits(tuple_bytes=4 * len(PAD)))
    with pytest.raises(LimitExceeded, match="tuple 1200 has"):
        check_sizes(args, Limits(tuple_bytes=2 * len(PAD)))


def test_a_page_is_bounded_by_the_size_of_all_its_rows():
    blob = bytes(10**6)
    for large in (blob, [blob]):
        tuples = kept([("file", large)]) + kept([("file", b"small")])
        rows = [row_of(tuples[n % 10 != 7], n) for n in range(1000)]
        assert _fitting(rows) == 167
        assert _fitting(rows[:150]) == 150
