"""The interactive prompt."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer

from linda_shell.colours import coloured
from linda_shell.completion import Suggestion, suggest
from linda_shell.context import Finished
from linda_shell.session import Session
from linda_shell.source import Balance, Passage

_TAB_PATIENCE = 2.0  # seconds for which Tab may hold up the keyboard


def converse(session: Session) -> None:
    """Run what is typed until Ctrl-D or `exit`. Errors and Ctrl-C end a statement, not the shell."""
    session.use(session.space_name)
    session.output.note(f"Connected to {session.client.url}. Try `help`. Ctrl-C ends a wait, Ctrl-D the shell.")
    prompt: PromptSession[str] = PromptSession(
        history=_history(session),
        lexer=_Colours(),
        completer=_Suggestions(session),
        complete_while_typing=False,
        multiline=True,
        prompt_continuation=lambda width, _line, _wraps: "... ".rjust(width),
        key_bindings=_keys(),
    )
    with suppress(EOFError, Finished):
        while True:
            with suppress(KeyboardInterrupt):
                _run(session, prompt.prompt(f"{session.space_name}{'*' * session.in_transaction}> "))
    if session.in_transaction:
        session.output.note("the open transaction is aborted")


def _run(session: Session, text: str) -> None:
    try:
        session.execute(Passage(text))
    except KeyboardInterrupt:
        session.output.note(" interrupted")


def _history(session: Session) -> History:
    path = Path(os.environ.get("LINDA_HISTORY") or os.path.expanduser("~/.linda_history"))
    try:
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))  # tuples may hold secrets
    except OSError as error:
        session.output.complain("warning", f"history will not be kept in {path}: {error.strerror}")
        return InMemoryHistory()
    return FileHistory(path)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def run_or_continue(event: KeyPressEvent) -> None:
        buffer, balance = event.current_buffer, Balance()
        balance.feed(buffer.text + "\n")
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif balance.open:
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    return keys


class _Colours(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        lines = list(split_lines((f"ansi{colour}" if colour else "", text) for colour, text in coloured(document.text)))
        return lines.__getitem__


class _Suggestions(Completer):
    def __init__(self, session: Session) -> None:
        self._session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        # A call to a server that is away waits for it to return. The prompt would wait for a thread of its own too.
        answer: SimpleQueue[tuple[str, list[Suggestion]]] = SimpleQueue()
        Thread(target=lambda: answer.put(suggest(document.text_before_cursor, self._session)), daemon=True).start()
        with suppress(Empty):
            begun, suggestions = answer.get(timeout=_TAB_PATIENCE)
            yield from (Completion(text, -len(begun), display_meta=meaning) for text, meaning in suggestions)
