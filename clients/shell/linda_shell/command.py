"""The `linda-shell` command. prompt_toolkit and rich are slow to import, so only a terminal loads them."""

import io
import os
import sys
import warnings
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import cast

import click

from linda import __version__
from linda.commands import Command, UserFile
from linda.match.values.rebuilding import keeps_records
from linda_client import LindaError, LindaWarning
from linda_shell.context import Finished, Status
from linda_shell.grammar import InvalidStatement
from linda_shell.output import JsonOutput, Output
from linda_shell.session import Session
from linda_shell.source import decoded, passages

# What a Unix shell reports for a death by SIGINT and by SIGPIPE.
_INTERRUPTED, _READER_GONE = 130, 141


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.option("--url", metavar="URL", help="The server. By default LINDA_URL, else http://127.0.0.1:7411.")
@click.option("--token", metavar="TOKEN", help="By default LINDA_TOKEN, which other users cannot see.")
@click.option("--space", metavar="NAME", default="default", show_default=True, help="The space to start in.")
@click.option("--json", "as_json", is_flag=True, help="Print each tuple as a JSON array.")
@click.option("-c", "text", metavar="TEXT", help="Run these statements.")
@click.argument("file", type=UserFile("rb"), required=False)
@click.version_option(__version__)
def main(
    url: str | None, token: str | None, space: str, as_json: bool, text: str | None, file: io.BufferedReader | None
) -> None:
    """Run Linda statements from TEXT, FILE or standard input, or at a prompt. `-c help` lists the statements.

    The exit status is 0; 1 if a statement found no match; 2 on an error.
    """
    if text is not None and file is not None:
        raise click.UsageError("give -c or FILE, not both")
    output = _output(as_json)
    warnings.simplefilter("always", LindaWarning)
    warnings.showwarning = lambda message, *_: output.complain("warning", str(message))
    before = keeps_records.set(True)
    try:
        with closing(Session(url, space, output, token)) as session:
            sys.exit(_run(session, text, file))
    except LindaError as error:
        output.complain("error", str(error))
        sys.exit(Status.ERROR)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except OSError as error:
        # Python flushes stdout once more on its way out, which would fail again, aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(_READER_GONE)
        output.complain("error", str(error))
        sys.exit(Status.ERROR)
    finally:
        keeps_records.reset(before)


def _output(as_json: bool) -> Output:
    stdout = cast(io.TextIOWrapper, sys.stdout)
    # What goes to a pipe must read back as a script, whatever the locale.
    stdout.reconfigure(encoding=stdout.encoding if stdout.isatty() else "utf-8", errors="backslashreplace")
    if as_json:
        return JsonOutput()
    if not stdout.isatty():
        return Output()
    from linda_shell.terminal import TerminalOutput

    return TerminalOutput()


def _run(session: Session, text: str | None, file: io.BufferedReader | None) -> Status:
    if text is not None:
        return _run_script(session, io.StringIO(text, newline=None), "-c")
    if file is not None or not (sys.stdin.isatty() and sys.stdout.isatty()):
        stream = file or cast(io.BufferedReader, sys.stdin.buffer)
        return _run_script(session, decoded(stream), stream.name)
    from linda_shell.prompt import converse

    converse(session)
    return Status.OK


def _run_script(session: Session, lines: Iterable[str], name: str) -> Status:
    try:
        with suppress(Finished):
            if not all(session.execute(passage, name) for passage in passages(lines)):
                return session.status
    except UnicodeDecodeError as error:
        session.fail(InvalidStatement(f"this begins as UTF-16 but is not: {error.reason}"), name)
    if session.in_transaction:
        session.fail(InvalidStatement("the script ended without commit, so its transaction is aborted"), name)
    return session.status
