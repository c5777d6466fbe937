import enum
from collections import OrderedDict

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import LimitExceeded
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.native import canonical_fields
from linda.match.values import SCALARS, same
from linda.wire import cbor
from linda.wire.documents import are_documents, are_safe_to_encode
from tests.match.strategies import values

seeded = settings(derandomize=True, deadline=None, max_examples=300)

documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)
spoiled = st.tuples(documents, values).map(lambda pair: {"deep": [pair[0], {"in": pair[1]}]})


class Level(enum.IntEnum):
    LOW = 1


def naively(value, nesting):
    if type(value) is list:
        return nesting > 0 and all(naively(item, nesting - 1) for item in value)
    if type(value) is dict:
        return all(type(name) is str for name in value) and naively(list(value.values()), nesting)
    return type(value) in SCALARS


@seeded
@given(st.lists(documents | spoiled | values, max_size=3), st.integers(0, 5))
def test_going_by_levels_agrees_with_recursion(fields, nesting):
    assert are_documents(fields, nesting) == all(naively(field, nesting) for field in fields)


@seeded
@given(st.lists(documents, min_size=1, max_size=3))
def test_a_document_is_encoded_as_it_would_be_after_converting(fields):
    assert are_safe_to_encode(fields, DEFAULT_LIMITS)
    data = cbor.dumps(fields)
    assert data == cbor.dumps([cbor.pack(field) for field in canonical_fields(fields)])
    assert same(cbor.unpack_fields(cbor.loads(data)), tuple(fields))


def test_what_needs_converting_or_refusing_is_not_safe():
    cycle, doubling = [], []
    cycle += [cycle, cycle]
    for _ in range(60):
        doubling = [doubling, doubling]
    text = "x" * 1_000_000
    odd = [(1,), OrderedDict(), {1: 2}, Level.LOW, bytearray(), 10**4001]
    for value in [*odd, cycle, doubling, [text] * 1000, [{text: 0}] * 1000]:
        assert not are_safe_to_encode(["label", {"in": [value]}], DEFAULT_LIMITS)


@pytest.mark.parametrize(
    "read", [cbor.unpack_fields, lambda plain, limits: cbor.unpack_many([plain], limits)[0]], ids=["one", "many"]
)
def test_a_strangers_document_meets_the_limits(read):
    limits = Limits(nesting=3, digits=30)
    assert read([[{"a": []}]], limits) == ([{"a": []}],)
    with pytest.raises(LimitExceeded, match="nested"):
        read([[{"a": [[]]}]], limits)
    with pytest.raises(LimitExceeded, match="digits"):
        read(cbor.loads(cbor2.dumps([{"a": 10**30}])), limits)
