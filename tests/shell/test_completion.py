from contextlib import closing

import pytest

from linda_client import embedded
from linda_shell.completion import suggest
from linda_shell.output import Output
from linda_shell.session import Session
from linda_shell.source import Passage


@pytest.fixture(scope="module")
def session():
    with embedded() as client, closing(Session(client.url, "default", Output())) as session:
        assert session.execute(
            Passage(r'use jobs.big-1; out(1); use default; joy = 1; out("job", 1); out("job", 1, 2)')
        )
        assert session.execute(Passage(r'out("server index", 1); out("x\x1b[2J"); out(5)'))
        yield session


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("r", ["rd", "rdp", "release", "retry", "repeat"]),
        ("count; beg", ["count; begin"]),
        ("repeat 3 { ou", ["repeat 3 { out"]),
        ("repeat { ls }\nab", ["repeat { ls }\nabort"]),
        ("use ", ["use default", "use jobs.big-1"]),
        ("use jobs.big-", ["use jobs.big-1"]),
        ("help te", ["help templates"]),
        ('in("j', ['in("job"']),
        ("in(j", ['in("job"', "in(joy"]),
        ("out('server i", ['out("server index"']),
        ('rd("x', [r'rd("x\x1b[2J"']),
        ('in("job", j', ['in("job", joy']),
        ('in("job",\n?n:flo', ['in("job",\n?n:float']),
        ("inp(?n) ", ["inp(?n) where", "inp(?n) order_by"]),
        ("inp(?n) where ", ["inp(?n) where joy", "inp(?n) where n"]),
        ("inp(?n) where n > 1 ", ["inp(?n) where n > 1 order_by"]),
        ("watch t(?ms) ag", ["watch t(?ms) aggregate"]),
        ("watch t(?ms) aggregate ", []),
        ("watch t(?ms) aggregate a = me", ["watch t(?ms) aggregate a = mean("]),
        ("watch t(?ms) aggregate a = sum(m", ["watch t(?ms) aggregate a = sum(ms"]),
        ("watch aggregate a = count() wi", ["watch aggregate a = count() within"]),
        ("watch aggregate all = count() where a", ["watch aggregate all = count() where all"]),
        ("watch t(?n), ", ["watch t(?n), not", "watch t(?n), job("]),
        ("watch t(?n), not ", ["watch t(?n), not job("]),
        ("watch t(?n) where not j", ["watch t(?n) where not joy"]),
        ('watch("j', ['watch("job"']),
        ("drop jobs.big-", ["drop jobs.big-1"]),
        ("spaces ", ["spaces counts"]),
        ("evals state f", ["evals state failed"]),
        ("evals limit j", ["evals limit joy"]),
        ("clear (...) state d", ["clear (...) state delayed", "clear (...) state dead"]),
        ("retry = j", ["retry = joy"]),
        ("ls l", ["ls limit"]),
        ("ls state h", ["ls state held"]),
        ("count = j", ["count = joy"]),
        ('out("a", "j', []),
        ("begin ", []),
        ("ls # r", []),
    ],
)
def test_completion(session, typed, completed):
    begun, suggestions = suggest(typed, session)
    assert [typed.removesuffix(begun) + suggestion.text for suggestion in suggestions] == completed


def test_a_server_that_is_away_gives_no_suggestions():
    with embedded() as client:
        url = client.url
    assert suggest("use ", Session(url, "default", Output())) == ("", [])
