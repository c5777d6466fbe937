"""The codecs' shortcuts for tables and documents give what the general conversion does, one value at a time."""

from hypothesis import example, given, settings

from linda.limits import DEFAULT_LIMITS, UNLIMITED
from linda.match.template.formals import BoundTemplate
from linda.match.template.notation import parse_template
from linda.space.journal import Changes
from linda.space.records import pack_row, pack_rows, unpack_rows
from linda.store.encoding import decode_commit, encode_commit, surviving
from linda.wire import cbor, tables
from linda.wire.rows import wire_rows
from linda_client._api.batches import pieces
from linda_client._api.match import matches_of
from tests.values.batches import KNOWN, assert_same, batches


def for_any_batch(test):
    for batch in KNOWN:
        test = example(batch)(test)
    return settings(derandomize=True, deadline=None, max_examples=150)(given(batches())(test))


def rows_of(batch):
    return [(seq, fields, 1.0, "writer", None) for seq, fields in enumerate(batch)]


@for_any_batch
def test_the_general_conversion_changes_nothing(batch):
    assert_same([[cbor.unpack(cbor.loads(cbor.dumps(cbor.pack(v)))) for v in fields] for fields in batch], batch)


@for_any_batch
def test_a_request_carries_the_same_values(batch):
    (piece,) = pieces(batch, None, DEFAULT_LIMITS.request_bytes, DEFAULT_LIMITS)
    plain = cbor.loads(cbor.dumps(piece.encoded or piece.rows))
    assert_same(tables.tuples_in(plain, DEFAULT_LIMITS) or cbor.unpack_many(plain), batch)


@for_any_batch
def test_a_reply_carries_the_same_values(batch):
    template = BoundTemplate(parse_template("(...)"), {}, {})
    for shared in (True, False):
        assert_same(matches_of(cbor.loads_trusted(cbor.dumps(wire_rows(rows_of(batch)))), template, shared), batch)


@for_any_batch
def test_the_store_keeps_the_same_values(batch):
    rows = rows_of(batch)
    commit = encode_commit(Changes({("space", "row"): {row[0]: pack_row(row) for row in rows}}))
    ((_, _, _, logged),) = surviving(decode_commit(*commit))
    for stored in (logged, cbor.loads(cbor.dumps(pack_rows(rows)), UNLIMITED)):
        assert_same([row[1] for row in unpack_rows(stored)], batch)
