import math
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidRequest, InvalidValue, LimitExceeded, LindaError
from linda.limits import Limits
from linda.match.values.canonical import same
from linda.match.values.native import canonical
from linda.wire import json
from tests.match.strategies import values

seeded = settings(derandomize=True, deadline=None, max_examples=200)


def encode(value):
    return json.dumps(json.pack(value))


def decode(text):
    return json.unpack(json.loads(text))


def decodes_or_is_refused(text):
    try:
        value = decode(text)
    except LindaError:
        return
    assert same(decode(encode(value)), value) and same(canonical(value), value)


@seeded
@given(values)
def test_any_value_survives(value):
    assert same(decode(encode(value).encode()), value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([1, 1.0, True, -0.0, None, "é"], '[1, 1.0, true, -0.0, null, "é"]'),
        ([2**53 - 1, -(2**53)], '[9007199254740991, {"$int": "-9007199254740992"}]'),
        (-math.inf, '{"$float": "-inf"}'),
        (Decimal("1.10"), '{"$decimal": "1.10"}'),
        ({(1, 2): b"a"}, '{"$dict": [[{"$tuple": [1, 2]}, {"$bytes": "YQ=="}]]}'),
        ({"$tuple": []}, '{"$dict": [["$tuple", []]]}'),
        ({"$a": 1, "$b": 2}, '{"$a": 1, "$b": 2}'),
        ("\x1b\x9b\u2028\u202e\n", r'"\u001b\u009b\u2028\u202e\n"'),
    ],
)
def test_spellings(value, text):
    assert encode(value) == text
    assert repr(decode(text)) == repr(value)


def test_the_documented_spellings_are_the_ones_written():
    page = (Path(__file__).parents[2] / "docs" / "values.md").read_text(encoding="utf-8")
    spellings = re.findall(r'^\|[^|]+\| `(\{"\$.*?)` \|', page, re.MULTILINE)
    assert len(spellings) >= 14
    assert [encode(decode(text)) for text in spellings] == spellings


def test_a_writer_that_cannot_tell_floats_from_ints_can_still_send_one():
    assert same(decode('{"$float": "1"}'), 1.0)


def test_a_byte_order_mark_is_skipped():
    assert json.loads(b"\xef\xbb\xbf[1]") == json.loads("\ufeff[1]") == [1]


def test_an_escaped_surrogate_pair_is_text():
    assert decode(r'"\ud83d\ude00"') == "\U0001f600"


@seeded
@given(st.binary(max_size=20) | st.text('[]{}":,\\u0123456789de.-$ \ud800', max_size=20))
def test_any_input_gives_a_value_or_our_error(data):
    decodes_or_is_refused(data)


@seeded
@given(values, st.randoms(use_true_random=False))
def test_damaged_text_gives_a_value_or_our_error(value, random):
    text = encode(value)
    for _ in range(8):
        at = random.randrange(len(text))
        decodes_or_is_refused(text[:at] + random.choice(["", *'09-e."[]é$']) + text[at + 1 :])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "line 1 column 1"),
        ("[1] 2", "Extra data"),
        ('{"a": 1, "a": 2}', "'a' is repeated"),
        ("NaN", r'\$float": "nan"'),
        ("1e999", "too large"),
        (b'"\xff"', "not UTF-8"),
        (r'{"template": "\ud800"}', "lone surrogate"),
    ],
)
def test_malformed_json_is_refused(data, message):
    with pytest.raises(InvalidRequest, match=message):
        json.loads(data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"$tupel": []}', "names no type"),
        ('{"$tuple": "ab"}', "takes an array"),
        ('{"$int": 1}', "takes a string"),
        ('{"$int": "1.5"}', "malformed"),
        ('{"$bytes": "Y Q"}', "malformed"),
        ('{"$decimal": "ten"}', "malformed"),
        ('{"$date": "2000-13-01"}', "malformed"),
        ('{"$timedelta": [1000000000, 0, 0]}', "out of range"),
        ('{"$set": [1, true]}', "equal"),
        pytest.param('{"$array": ["|u1", [], ' * 300 + "0" + "]}" * 300, "takes", id="arrays within arrays"),
    ],
)
def test_a_bad_value_is_refused(text, message):
    with pytest.raises(InvalidValue, match=message):
        decode(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 65 + "]" * 65, "--max-nesting"),
        ("[" * 100_000 + "]" * 100_000, "--max-nesting"),
        ("9" * 4001, "--max-digits"),
        ('{"$int": "' + "9" * 1_000_000 + '"}', "--max-digits"),
        ('{"$decimal": "1e300000"}', "--max-digits"),
        (json.dumps({"$set": [n * (2**61 - 1) for n in range(20_000)]}), "share one hash"),
    ],
    ids=["lists", "very deep lists", "int", "quoted int", "exponent", "set flood"],
)
def test_small_inputs_that_would_stall_are_refused(text, message):
    with pytest.raises(LimitExceeded, match=message):
        decode(text)


def test_values_at_the_limits_survive():
    value = -(10**4000 - 1)
    for _ in range(64):
        value = {date.min: value}
    assert decode(encode(value)) == value


def test_a_decoder_is_kept_for_each_set_of_limits(monkeypatch):
    strict = Limits(digits=3)
    assert json.loads("123", strict) == json.loads("123") == 123
    monkeypatch.delattr("json.JSONDecoder")
    assert json.loads("1234") == 1234
    with pytest.raises(LimitExceeded):
        json.loads("1234", strict)
