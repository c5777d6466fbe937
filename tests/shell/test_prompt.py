"""The shell as a person sees it, through a real pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pytest

from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, until

pytestmark = unix_only

CTRL_C, CTRL_D, CTRL_R, UP = "\x03", "\x04", "\x12", "\x1b[A"
READY, BUSY = "\x1b[?2004h", "\x1b[?2004l"  # the prompt turns bracketed paste on while it reads
ESCAPE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|\r")
# Ctrl-C becomes a signal only on a process's controlling terminal.
LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, command, history):
        self._keyboard, device = os.openpty()
        env = {"TERM": "xterm", "COLUMNS": "80", "PROMPT_TOOLKIT_NO_CPR": "1", "LINDA_HISTORY": str(history)}
        self.process = subprocess.Popen([sys.executable, "-c", LOGIN, *command], stdin=device, env=env)
        self._device = device
        self._unread = b""

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def read_to(self, text):
        """What is shown before `text` next appears."""
        while text.encode() not in self._unread:
            assert select.select([self._keyboard], [], [], PATIENCE)[0], f"no {text!r} in {self._unread!r}"
            self._unread += os.read(self._keyboard, 65536)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()

    def enter(self, keys):
        """Type, press Enter, and give the lines shown before the next prompt."""
        self.type(keys + "\r")
        self.read_to(BUSY)
        return self.lines()

    def lines(self):
        return [line.rstrip() for line in ESCAPE.sub("", self.read_to(READY)).splitlines()]

    def status(self):
        # On macOS a process cannot end while its terminal holds unread output.
        while self.process.poll() is None:
            if select.select([self._keyboard], [], [], 0.02)[0]:
                with suppress(OSError):
                    os.read(self._keyboard, 65536)
        return self.process.returncode

    def close(self):
        self.process.kill()
        os.close(self._keyboard)
        os.close(self._device)
        self.process.wait()


@pytest.fixture
def start(command, tmp_path):
    with ExitStack() as terminals:

        def start(*options, history=tmp_path / "history"):
            return terminals.enter_context(closing(Terminal([*command, *options], history)))

        yield start


@pytest.fixture
def terminal(start):
    terminal = start()
    terminal.lines()
    return terminal


def test_ctrl_c_ends_a_wait_and_not_the_shell(terminal, space):
    terminal.type('in("a", ?n); out("after")\r')
    until(lambda: space.stats()["waiters"])
    terminal.type(CTRL_C)
    assert "interrupted" in terminal.lines()[-1]
    space.out("a", 1)
    assert space.rd_many(...) == [("a", 1)]
    assert terminal.enter('in("a", ?n)') == ['("a", 1)', "  n = 1"]

    terminal.type('out("discarded",\r' + CTRL_C)
    terminal.lines()
    assert terminal.enter("count") == ["0"]
    terminal.type(CTRL_D)
    assert terminal.status() == 0


def test_enter_continues_a_statement_until_its_brackets_close(terminal, space):
    assert terminal.enter('repeat 2 {\rout("a",\r1)\r}') == []
    assert space.rd_many(...) == [("a", 1)] * 2


def test_tab_completes_statements_labels_and_spaces(terminal, space, name):
    space.out("wanted", 1)
    terminal.type("cou\t")
    terminal.read_to("nt")
    terminal.type('("wa\t')
    terminal.read_to("nted")
    assert terminal.enter(", ?)") == ["1"]
    terminal.enter(f"use {name}.elsewhere; out(1); out(2); use {name}")
    terminal.type(f"use {name}.e\t")
    terminal.read_to("lsewhere")
    assert terminal.enter("; count") == ["2"]


def test_the_prompt_still_answers_after_tab_when_the_server_has_died(start, serve):
    server = serve()
    terminal = start("--url", server.url)
    terminal.lines()
    server.kill()
    terminal.type("use \t")
    terminal.read_to("use")
    assert terminal.enter("other; print 1") == ["1"]
    terminal.type(CTRL_D)
    assert terminal.status() == 0


def test_a_mistake_gets_a_caret_and_the_shell_goes_on(terminal, space, name):
    terminal.enter("begin; out(1)")
    terminal.read_to(f"{name}*>")
    assert terminal.enter("ls(?) limt 1")[-2:] == ["  ls(?) limt 1", "        ^"]
    assert terminal.enter("inp(2)") == ["no match"]
    terminal.type("exit\r")
    terminal.read_to("the open transaction is aborted")
    assert (terminal.status(), space.count(...)) == (0, 0)


def test_ls_is_a_table_of_the_oldest_in_which_values_stay_text(terminal, space):
    space.out("[bold]a[/bold] :smile: \x1b[2J", 1)
    space.out_many(("n", "long " * n) for n in range(59))
    header, _, first, *rest, note = terminal.enter("ls")
    assert header.split() == ["seq", "0", "1"]
    assert first.split()[1:] == ['"[bold]a[/bold]', ":smile:", r'\x1b[2J"', "1"]
    assert (len(rest), note) == (49, "the oldest 50 of 60; add `limit N` for more")


def test_input_is_coloured(terminal):
    terminal.type('"text"')
    terminal.read_to('32m"')


def test_history_is_private_and_outlasts_the_shell(terminal, start, tmp_path):
    terminal.enter("print 6 * 7")
    terminal.enter("print 1")
    later = start()
    later.lines()
    later.type(UP)
    later.read_to("print")
    assert later.enter("") == ["1"]
    assert later.enter(f"{CTRL_R}6 *\r") == ["42"]
    assert (tmp_path / "history").stat().st_mode & 0o077 == 0


def test_history_that_cannot_be_written_is_only_a_warning(start, tmp_path):
    terminal = start(history=tmp_path / "absent" / "history")
    assert "history will not be kept" in terminal.lines()[-1]
    assert terminal.enter("print 1") == ["1"]
