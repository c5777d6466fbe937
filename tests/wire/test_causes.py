"""The one line that stands for an error, from real tracebacks."""

import traceback

import pytest

from linda.wire.causes import cause, headline


def text_of(error, caused_by=None):
    try:
        raise error from (caused_by and caught(caused_by))
    except BaseException:
        return traceback.format_exc().rstrip()


def caught(error):
    try:
        raise error
    except BaseException as raised:
        return raised


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (text_of(ValueError("bad")), "ValueError: bad"),
        (text_of(ValueError("2 errors\nwidth\n  too wide")), "ValueError: 2 errors"),
        (text_of(KeyError("k"), caused_by=OSError("disk")), "KeyError: 'k'"),
        (
            text_of(ExceptionGroup("tasks", [caught(OSError("disk\nfull")), ValueError("x")])),
            "ExceptionGroup: tasks (2 sub-exceptions): OSError: disk",
        ),
        (
            text_of(ExceptionGroup("outer", [caught(ExceptionGroup("inner", [caught(KeyError(1))]))]), OSError("a")),
            "ExceptionGroup: outer (1 sub-exception): KeyError: 1",
        ),
        (text_of(ValueError("last"), caused_by=ExceptionGroup("first", [OSError()])), "ValueError: last"),
        ("its holder 'w' died\nand more", "its holder 'w' died"),
        ("  indented", "indented"),
        (None, ""),
    ],
)
def test_the_headline_names_the_exception(text, expected):
    assert headline(text) == expected


def test_failures_of_one_kind_have_one_cause():
    assert cause("KeyError: 'user-17'") == cause("KeyError: 'admin'") == "KeyError: …"
    assert cause("can't reach 10.0.0.1:80 for 9f86d081-884c") == "can't reach …:… for …"
    assert cause("KeyError: 1") != cause("IndexError: 1")
