"""Batches of tuples that reach each way of encoding them, and a comparison that misses no difference."""

from hypothesis import strategies as st

from linda.limits import UNLIMITED
from linda.match.values.canonical import Array, Record
from linda.match.values.native import canonical_fields
from linda.wire import tables
from linda_client._api.batches import _GULP
from tests.match.strategies import scalars, values

SIZES = [1, 2, tables.FEWEST - 1, tables.FEWEST]
LARGE_SIZES = [_GULP - 1, _GULP + 1]  # the client converts this many at a time, and sends only fewer as a table
# Where JavaScript's numbers, SQL's integers and CBOR's untagged integers end.
EDGES = [sign * 2**bits + step for bits in (53, 63, 64, 100) for sign in (1, -1) for step in (-1, 0, 1)]
AWKWARD = ["\ufeffa", "\ufeff" + "a" * 100, "a\r\n\u2028", {"__proto__": 1}, {-0.0}, {-0.0: 0}, frozenset({-0.0})]
PAD = "long enough for a server to keep the container encoded " * 3
LARGE = [
    [PAD, 2**100],
    {"pad": PAD, "n": [1, {"m": 2.5}]},
    {1: PAD},
    (PAD, {(1, 2): -0.0}),
    {PAD, 1},
    frozenset({PAD}),
    Record("Page", {"pad": PAD}),
]
KNOWN = [
    [("v", value, [0]) for value in LARGE],
    [(value, value) for value in LARGE],
    [("v", [[PAD[:20]]] * 6500)],  # kept both encoded and decoded
    *([("v", 2**100 + n) for n in range(size)] for size in SIZES + LARGE_SIZES),
    [("v", [n], {"n": n}) for n in range(_GULP + 1)],
    [(edge, edge) for edge in EDGES],
    [("v", [edge], {"n": edge}) for edge in EDGES],
    [("v", {edge: (edge,)}, {edge}) for edge in EDGES],
    [("v", value) for value in AWKWARD],
]
documents = st.recursive(
    st.sampled_from(EDGES) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def batches(draw):
    """Tuples that all hold one value, or plain tuples around one that does."""
    value, size = draw(scalars | documents | values), draw(st.sampled_from(SIZES))
    value = draw(st.sampled_from([value, value, [PAD, value], {"pad": PAD, "value": value}]))
    fields = draw(st.sampled_from([("v", value), (value, 0), (value,)]))
    others = draw(st.sampled_from([fields, ("v", 0)]))
    place = draw(st.integers(0, size - 1))
    return [fields if at == place else others for at in range(size)]


def exact(value):
    """Finer than Linda's equality: it shows a zero's sign, a Decimal's digits and a datetime's offset."""
    kind = type(value)
    if kind in (list, tuple):
        return f"{kind.__name__}({', '.join(map(exact, value))})"
    if kind in (set, frozenset, dict):
        return f"{kind.__name__}({', '.join(sorted(map(exact, value.items() if kind is dict else value)))})"
    if kind is Record:
        return value._name + exact(dict(value._fields))
    return repr((value.dtype, value.shape, value.data) if kind is Array else value)


def assert_same(received, sent):
    assert [exact(canonical_fields(tuple(fields), UNLIMITED)) for fields in received] == [*map(exact, sent)]
