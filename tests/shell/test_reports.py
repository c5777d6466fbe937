"""`waiters`, `holders` and `subscriptions`, and that no statement lets users' text steer a terminal."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from linda_client import connect, formal, pattern
from linda_shell.output import JsonOutput, Output
from linda_shell.session import Session
from linda_shell.source import Passage
from linda_shell.terminal import TerminalOutput
from tests.rig.waiting import PATIENCE, until

ESCAPES = "\x1b[2J\x9b1m\x07\u202e[bold]"


@pytest.fixture
def busy(server, name):
    """A space in which a client waits, holds and subscribes, with escapes wherever it has a say."""
    with connect(server.url, name="w\x1b[2J") as client, ThreadPoolExecutor() as pool:
        space = client.space(name)
        space.out_many([("held", ESCAPES), ("job", ESCAPES), (ESCAPES, {ESCAPES: 1})])
        space.subscribe("job", formal("s"), where="s != odd", params={"odd": ESCAPES}, name=ESCAPES)
        pool.submit(space.in_, "job", formal("n", int), timeout=PATIENCE)
        until(space.waiters)
        with space.claim("held", str):
            yield space
        space.out("job", 1)


@pytest.fixture
def printed(server, name, busy, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(output, text):
        with closing(Session(server.url, name, output())) as session:
            session.execute(Passage(text))
        return "".join(capsys.readouterr())

    return run


def test_a_program_gets_an_entry_a_line(printed):
    waiter, holder, subscription = map(json.loads, printed(JsonOutput, "waiters; holders; subscriptions").splitlines())
    assert (waiter["template"], waiter["miss"]["cause"]) == ('("job", ?n:int)', "type")
    assert (holder["held"], holder["attempt"], subscription["params"]) == (1, 1, {"odd": ESCAPES})


def test_a_person_gets_tables(printed):
    assert all(text in printed(TerminalOutput, "waiters") for text in ("nearest miss", '("job", ?n:int)', "not int"))
    assert '("held", "\\x1b[2J' in printed(TerminalOutput, "holders")
    assert 'odd = "\\x1b[2J' in printed(TerminalOutput, "subscriptions")
    assert "where s != odd" in printed(TerminalOutput, "subscriptions")
    assert printed(TerminalOutput, "use idle-space; holders") == "no holders\n"


def test_a_group_is_shown_with_its_members_and_what_is_pending(printed, busy):
    for _ in range(2):
        busy.subscribe(pattern("order(?id), not payment(?id)"), within=3600, group="unpaid")
    busy.publish_many(("order", n) for n in range(3))
    heading, *rows = printed(TerminalOutput, "subscriptions").splitlines()
    assert heading.split()[-4:] == ["members", "lag", "pending", "dropped"]
    (row,) = (row for row in rows if "payment" in row)
    assert row.split()[-6:] == ["group", '"unpaid"', "2", "0", "3", "0"]


@pytest.mark.parametrize("output", [Output, JsonOutput, TerminalOutput])
def test_escapes_show_as_text(printed, output, tmp_path):
    (tmp_path / "a.csv").write_text(f"{ESCAPES},n\n{ESCAPES},{ESCAPES}\n", "utf-8")
    statements = ["waiters", "holders", "subscriptions", "ls", "stats", 'explain("job", 1)', 'rd("job", ?s); print s']
    statements += ["watch existing true limit 1", f"import {str(tmp_path / 'a.csv')!r} as (?, ?int) header true"]
    for statement in statements:
        text = printed(output, statement)
        assert "[bold]" in text and text.replace("\n", "").isprintable(), statement
