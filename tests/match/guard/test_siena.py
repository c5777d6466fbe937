from datetime import date, datetime
from decimal import Decimal

import pytest

from linda.errors import InvalidGuard
from linda.match.query import check_filter, make_query
from tests.match.guard.verdicts import row


def passes(text, **attributes):
    return make_query("(...)", {"siena": text}, {}).accepts(row(attributes))


def test_every_constraint_must_hold():
    text = """
        string event == account/*
        time date >= 01.01.2000; float amount > 10000.00
    """
    debit = {"event": "account/debit", "date": date(2000, 3, 1), "amount": 10000.5}
    assert passes(text, **debit)
    for change in ({"event": "stock/sale"}, {"date": date(1999, 12, 31)}, {"amount": 10000.0}, {"amount": None}):
        assert not passes(text, **debit | change)
    assert not passes(text)
    assert passes("")


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("string x = New York ", "New York", "new york"),
        ("string x != a", "b", 1),
        ("string x == a?*", "a?b", "abb"),
        ("string x != a*", "ba", "ab"),
        ("string x == *.txt", "a.txt", "a.txt~"),
        (r'string x == "a*;\""', 'a*;"', 'ab;"'),
        ("string x == ''", "", " "),
        ("string x >* ab", "abc", "cab"),
        ("string x *< ab", "cab", "abc"),
        ("string x * ab", "cabc", ["ab"]),
        ("string x < b", "a", "b"),
        ("string x any", "", 1),
        ("integer x>=-5", -5, 7.5),
        ("int x != 0", 1, True),
        ("float x > 1e3", 1001, "1001"),
        ("double x == 0.1", Decimal("0.1"), 0.2),
        ("boolean x = TRUE", True, 1),
        ("time x == 2.1.2000", date(2000, 1, 2), date(2000, 2, 1)),
        ("time x <= 2000-01-02", datetime(2000, 1, 2, 23), "2000-01-01"),
        ("time x > 02.01.2000 12:00", datetime(2000, 1, 2, 13), date(2000, 1, 2)),
        ("time x < 2000-01-02T12:00+01:00", datetime(2000, 1, 2, 10), datetime.fromisoformat("2000-01-02T11:00Z")),
    ],
)
def test_a_constraint_needs_its_type_and_its_relation(text, good, bad):
    assert passes(text, x=good)
    assert not passes(text, x=bad)


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ("", "price > 1", "a type"),
        ("float ", "> 1", "a name"),
        ("float x ", "~ 1", "an operator"),
        ("float x ", ">* 1", "an operator"),
        ("boolean x ", "< true", "an operator"),
        ("float x >", "\nfloat y > 1", "a number"),
        ("float x > ", "nan", "a number"),
        ("integer x any\ninteger y > ", "1.5", "a whole number"),
        ("boolean x = ", "yes", "true or false"),
        ("time x > ", "01.13.2000", "a date"),
        ("string x = ", '"a', "quotes must be closed"),
        ("string x <", "> a", "a string"),
        ('string x = "a" ', "b", "a new line"),
    ],
)
def test_a_bad_filter_is_refused_with_a_caret(before, after, complaint):
    with pytest.raises(InvalidGuard, match=complaint) as refused:
        check_filter("siena", before + after)
    assert str(refused.value).endswith(f"\n  {' ' * len(before)}^")
