"""Replays the files in `transcripts/`, each against a server of its own.

`> ` begins what is typed and `. ` continues it; `b> ` types into a second shell, and `json> ` into one that has
`--json`. What the shell prints follows, and then its status in brackets unless that is 0. `#` begins a remark.
"""

import io
import re
from contextlib import ExitStack, closing, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from linda_client import embedded
from linda_shell.context import Status
from linda_shell.output import JsonOutput, Output
from linda_shell.session import Session
from linda_shell.source import Passage

TRANSCRIPTS = sorted(Path(__file__).with_name("transcripts").glob("*.txt"))
EXCHANGE = re.compile(r"^(\w*)> (.*\n(?:\. .*\n)*)(?:(?!\w*> |#).+\n)*", re.MULTILINE)


def answer(session, typed):
    session.status = Status.OK
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        session.execute(Passage(typed.replace("\n. ", "\n")))
    return printed.getvalue() + (f"[{session.status:d}]\n" if session.status else "")


def replay(transcript):
    with embedded() as client, ExitStack() as stack:
        outputs = {"": Output(), "b": Output(), "json": JsonOutput()}
        shells = {who: stack.enter_context(closing(Session(client.url, "default", outputs[who]))) for who in outputs}
        return EXCHANGE.sub(lambda found: f"{found[1]}> {found[2]}{answer(shells[found[1]], found[2])}", transcript)


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(path):
    transcript = path.read_text(encoding="utf-8")
    assert EXCHANGE.search(transcript)
    assert replay(transcript) == transcript
