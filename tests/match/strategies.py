"""Hypothesis strategies for canonical values: `values` draws any of them, `tuples` the fields of a tuple."""

import math
from datetime import timedelta, timezone
from decimal import Decimal

from hypothesis import strategies as st

from linda.match.values.canonical import Array, Record, item_size, key

# Values that Python takes for equal and Linda does not, or the other way round.
lookalikes = st.sampled_from(
    [0, 0.0, -0.0, False, 1, 1.0, True, Decimal(1), Decimal("1.00"), math.nan, 2**53 + 1, 2**64, "", b"", "a", b"a"]
)
decimals = st.one_of(
    st.builds(lambda digits, exponent: Decimal(f"{digits}e{exponent}"), st.integers(), st.integers(-400, 400)),
    st.sampled_from(["NaN", "Infinity", "-Infinity", "-0", "-0.00", "1.10"]).map(Decimal),
)
zones = st.one_of(
    st.integers(-1439, 1439).map(lambda minutes: timedelta(minutes=minutes)),
    st.integers(-86399, 86399).map(lambda seconds: timedelta(seconds=seconds)),
).map(timezone)
datetimes = st.datetimes(timezones=st.none() | zones).map(lambda moment: moment.replace(fold=0))
scalars = st.one_of(
    lookalikes,
    st.none(),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
    st.binary(max_size=8),
    decimals,
    st.uuids(),
    st.dates(),
    datetimes,
    st.timedeltas(),
)


@st.composite
def arrays(draw):
    dtype = draw(st.sampled_from(["|b1", "|u1", "|i1", ">u2", "<i8", "<f2", ">f4", "<f8", "<c16", "|S3", "<M8[ns]"]))
    shape = tuple(draw(st.lists(st.integers(0, 2), max_size=3)))
    size = item_size(dtype) * math.prod(shape)
    return Array(dtype, shape, draw(st.binary(min_size=size, max_size=size)))


def records(fields):
    names = st.sampled_from(["x", "y", "name", "_fields"])
    return st.builds(Record, st.sampled_from(["Point", "Job"]), st.dictionaries(names, fields, max_size=3))


def distinct(members):
    return st.lists(members, max_size=3, unique_by=key)


hashables = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3).map(tuple) | distinct(inner).map(frozenset) | records(inner),
    max_leaves=3,
)


def containers(inner):
    keys = st.sampled_from(["a", "b", "$tuple", "$"]) | hashables
    return st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.lists(st.tuples(keys, inner), max_size=3, unique_by=lambda item: key(item[0])).map(dict),
        records(inner),
    )


values = st.recursive(scalars | hashables | distinct(hashables).map(set) | arrays(), containers, max_leaves=6)
tuples = st.lists(values, min_size=1, max_size=4).map(tuple)
