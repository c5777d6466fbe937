"""The shell as other programs see it: arguments, pipes, files and exit status."""

import json
import os
import signal
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy
import pytest

from linda_client import Record, embedded
from tests.rig.programs import ROOT, Process, require, unix_only
from tests.rig.waiting import PATIENCE, until


def test_stdout_has_the_matches_and_nothing_else(shell):
    script = 'out("a", 1); eval("b", 1 + 1); begin; in("a", ?n); commit; rd("b", ?)'
    assert shell("-c", script) == (0, ['("a", 1)', '("b", 2)'], [])


def test_json_gives_an_array_a_line(shell):
    status, lines, _ = shell("--json", stdin=b'out("a", 1.5, [null])\nout(2)\nls')
    assert (status, [json.loads(line) for line in lines]) == (0, [["a", 1.5, [None]], [2]])


def test_no_match_gives_status_1_and_the_script_goes_on(shell):
    assert shell("-c", 'inp("a")\nout("a")\ninp("a")') == (1, ['("a")'], [])


def test_a_timeout_gives_status_1_and_stops_the_script(shell, space):
    status, lines, errors = shell("-c", 'in("a") timeout 0.01\nout("b")')
    assert (status, lines, space.rdp("b")) == (1, [], None)
    assert errors[0].startswith("-c:1: timeout: ")


@pytest.mark.parametrize("mistake", ["oops", "print 1 / 0"])
def test_an_error_gives_status_2_and_its_place_and_stops_the_script(shell, space, tmp_path, mistake):
    path = tmp_path / "script.linda"
    path.write_text(f'out("before")\nrepeat 1 {{\n\n  {mistake}\n}}\nout("after")\n')
    status, lines, errors = shell(path)
    assert (status, lines, space.rd_many(str)) == (2, [], [("before",)])
    assert errors[0].startswith(f"{path}:4: error: ")


def test_a_failed_eval_is_an_error(shell):
    status, _, errors = shell("-c", 'eval("a", 1 / 0)')
    assert status == 2
    assert "division by zero" in errors[-1]


def test_exit_ends_a_script(shell):
    assert shell("-c", "repeat { print 1; exit }\nprint 2") == (0, ["1"], [])


def test_a_script_that_does_not_commit_is_undone_and_fails(shell, space):
    space.out("a")
    status, _, errors = shell("-c", 'begin; in("a"); out("b")')
    assert (status, errors) == (2, ["-c: error: the script ended without commit, so its transaction is aborted"])
    assert space.rd_many(str) == [("a",)]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_script_reads_the_same_however_it_was_saved(shell, tmp_path, encoding, newline):
    script = 'out("é\u2028", """a\nb""") # remark\nin(?, ?) \\\n timeout 0\n'.replace("\n", newline).encode(encoding)
    (tmp_path / "saved.linda").write_bytes(script)
    assert shell(tmp_path / "saved.linda") == shell(stdin=script) == (0, [r'("é\u2028", "a\nb")'], [])


@pytest.mark.parametrize(
    ("script", "complaint"), [(b'\nout("\xe9")', "<stdin>:2: error: this is not UTF-8"), (b"\xff\xfea", "UTF-16")]
)
def test_a_script_in_another_encoding_is_refused(shell, script, complaint):
    status, _, errors = shell(stdin=script)
    assert status == 2
    assert complaint in errors[0]


def test_what_is_printed_reads_back_whatever_the_locale(shell, space):
    space.out_many(
        [
            ("é☃\x1b[2J\n;#\"'", b"\0\xff", None, True, -1, 1e100, float("nan"), 2**80),
            (Decimal("1.10"), UUID(int=1), date(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC), timedelta(-1, 5)),
            ([(), (1,)], {(1, 2): {3}}, frozenset(), Record("Point", {"x": 1}), numpy.arange(3)),
            ((1, 2),),
            ("long" * 10_000,),
        ]
    )
    _, printed, _ = shell("-c", "ls", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    script = "".join(f"in(...); out{line}\n" for line in printed) + "ls"
    assert len(printed) == 5
    assert shell(stdin=script.encode()) == (0, printed * 2, [])


def test_a_complaint_holds_no_control_characters(shell):
    _, _, errors = shell("-c", "help \x1b[2J]")
    assert "\x1b" not in "".join(errors)
    assert "\x1b" not in "".join(shell("-c", r'help "\x1b[2J"')[2])


def test_each_statement_from_a_pipe_is_answered_at_once(command):
    with Process(*command) as shell:
        shell.tell('out("a", 1); rd("a", ?n)')
        assert shell.line() == '("a", 1)'
        shell.tell("print n + 1")
        assert shell.line() == "2"


@unix_only
def test_ctrl_c_ends_a_waiting_script_and_takes_nothing(command, space):
    with Process(*command, "-c", 'in("a")') as shell:
        until(lambda: space.stats()["waiters"])
        shell.signal(signal.SIGINT)
        assert (shell.output(130), shell.stderr) == ([], "")
    space.out("a")
    assert space.inp("a")


@unix_only
def test_a_reader_that_leaves_ends_the_script_quietly(command):
    with subprocess.Popen(
        [*command, "-c", "repeat { print 1 }"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as shell:
        shell.stdout.close()
        assert (shell.wait(PATIENCE), shell.stderr.read()) == (141, b"")


def test_only_help_works_without_a_server(shell):
    with embedded() as client:
        url = client.url
    status, lines, errors = shell("--url", url, "-c", "help in; count")
    assert (status, lines[0]) == (2, "in TEMPLATE [where GUARD] [order_by [-]FORMAL] [timeout SECONDS]")
    assert "linda serve" in errors[0]


@pytest.mark.parametrize("arguments", [["absent.linda"], ["-c", "ls", __file__], ["--space", "a/b", "-c", "ls"]])
def test_bad_arguments_give_status_2(shell, arguments):
    status, lines, errors = shell(*arguments)
    assert (status, lines) == (2, [])
    assert "error: " in errors[-1].lower()


def test_a_script_loads_no_terminal_library(shell):
    status, _, imports = shell("-c", "out(1); ls", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    packages = {line.split()[-1].partition(".")[0] for line in imports}
    assert status == 0
    assert packages & {"linda_shell", "prompt_toolkit", "rich", "aiohttp"} == {"linda_shell"}


def test_the_example_server_answers_each_client_in_order():
    with embedded() as client:

        def start(example):
            return Process(require("linda-shell"), "--json", ROOT / "examples" / example, env={"LINDA_URL": client.url})

        with start("client.linda") as first, start("server.linda") as server, start("client.linda") as second:
            answers = [[json.loads(line) for line in each.output()[1::2]] for each in (first, second)]
            requests = [json.loads(server.line()) for _ in range(6)]
    assert [[square for _, _, square in own] for own in answers] == [[1, 4, 9]] * 2
    assert [index for _, index, _ in requests] == [1, 2, 3, 4, 5, 6]
    assert sorted(answers[0] + answers[1]) == [["client", index, n * n] for _, index, n in requests]


def test_without_a_space_the_shell_uses_the_clients_default():
    with embedded() as client, Process(require("linda-shell"), "--url", client.url, "-c", 'out("a")') as shell:
        assert (shell.output(), client.space().inp("a")) == ([], ("a",))
