import enum
from collections import OrderedDict

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import LimitExceeded
from linda.limits import CEILINGS, DEFAULT_LIMITS, Limits
from linda.match.values.canonical import SCALARS, same
from linda.match.values.native import canonical_fields
from linda.wire import cbor
from linda.wire.documents import are_documents, copy_documents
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


def containers_in(value):
    if type(value) not in (list, dict):
        return set()
    return {id(value)}.union(*map(containers_in, value.values() if type(value) is dict else value))


@seeded
@given(st.lists(documents | spoiled | values, max_size=3), st.integers(0, 5))
def test_going_by_levels_agrees_with_recursion(fields, nesting):
    assert are_documents(fields, nesting) == all(naively(field, nesting) for field in fields)


@seeded
@given(st.lists(documents, min_size=1, max_size=3))
def test_a_document_is_encoded_as_it_would_be_after_converting(fields):
    (copy,) = copy_documents([fields], DEFAULT_LIMITS)
    assert not containers_in(copy) & containers_in(fields)
    data = cbor.dumps(copy)
    assert data == cbor.dumps([cbor.pack(field) for field in canonical_fields(fields)])
    assert same(cbor.unpack_fields(cbor.loads(data)), tuple(fields))


def test_what_needs_converting_or_refusing_is_not_copied():
    cycle, doubling = [], []
    cycle += [cycle, cycle]
    for _ in range(60):
        doubling = [doubling, doubling]
    text = "x" * 1_000_000
    odd = [(1,), OrderedDict(), {1: 2}, Level.LOW, bytearray(), 10**4001]
    for value in [*odd, cycle, doubling, [text] * 1000, [{text: 0} for _ in range(1000)]]:
        assert copy_documents([("label", {"in": [value]})], DEFAULT_LIMITS) is None


def test_a_cycle_is_given_up_at_once_whatever_the_limits():
    root = {"children": []}
    root["children"] += [{"parent": root} for _ in range(3)]
    assert copy_documents([(root,)], CEILINGS) is None


def test_a_copy_is_made_up_to_the_limit_on_nesting():
    assert copy_documents([([{"a": []}],)], Limits(nesting=3)) == [[[{"a": []}]]]
    assert copy_documents([([{"a": [[]]}],)], Limits(nesting=3)) is None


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
