"""Which colour each token has, at the prompt and in results. Only the terminal's own palette is used."""

from collections.abc import Iterator

from linda_shell.grammar import TYPES
from linda_shell.statements import STATEMENTS
from linda_shell.tokens import LITERAL_WORDS, OPERATOR_WORDS, Token, scan

_CLAUSES = {name for statement in STATEMENTS.values() for name in statement.clauses}
_BY_KIND = {"string": "green", "unclosed_long": "green", "unclosed": "red", "number": "cyan", "comment": "yellow"}


def coloured(text: str) -> Iterator[tuple[str | None, str]]:
    """All of `text` in pieces, each with its colour."""
    previous = Token("separator", "\n", 0)
    for token in scan(text):
        yield _colour(token, previous), token.text
        if token.kind != "space":
            previous = token


def _colour(token: Token, previous: Token) -> str | None:
    if token.text == "?" or (token.kind == "name" and previous.text == "?"):
        return "magenta"
    if token.text in LITERAL_WORDS:
        return "cyan"
    begins_statement = token.text in STATEMENTS and (previous.kind == "separator" or previous.text == "{")
    begins_clause = token.text in _CLAUSES and previous.ends_value
    if begins_statement or begins_clause or token.text in OPERATOR_WORDS or token.text in TYPES:
        return "blue"
    return _BY_KIND.get(token.kind)
