"""Turns a passage into steps, by the table of statements.

    step = NAME "=" phrase
         | TYPE NAME ["=" phrase] {"," NAME ["=" phrase]}
         | STATEMENT [FILE] [phrase] {CLAUSE phrase} ["{" steps "}"]

No word is reserved. A phrase ends at a word that stands where an expression would need an operator, so
`where timeout > 1 timeout 5` has one reading.
"""

import keyword
import re
from bisect import bisect_left

from linda.limits import DEFAULT_LIMITS
from linda.match.template.tokens import mistake
from linda_shell.grammar import TYPES, Assignment, Clause, Command, Declaration, InvalidStatement, Statement, Step
from linda_shell.help import unknown
from linda_shell.source import Passage
from linda_shell.statements import STATEMENTS
from linda_shell.tokens import CLOSER_OF, LITERAL_WORDS, Phrase, Token, tokenize

_SURROGATE = re.compile("[\ud800-\udfff]")


class Misread(InvalidStatement):
    """A passage does not parse."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def parse(passage: Passage) -> list[Step]:
    parser = _Parser(passage)
    parser.check_text()
    return parser.steps(0)


class _Parser:
    def __init__(self, passage: Passage) -> None:
        self._text, self._first_line = passage
        self._breaks = [found.start() for found in re.finditer("\n", self._text)]
        self._tokens = [*tokenize(self._text), *[Token("end", "", len(self._text))] * 2]
        self._at = 0

    def check_text(self) -> None:
        """Refuse bad bytes, open strings and unpaired brackets, so that the rest can take them for granted."""
        if found := _SURROGATE.search(self._text):
            raise self._error("this is not UTF-8", found.start())
        openers: list[Token] = []
        for token in self._tokens:
            if token.kind in ("unclosed", "unclosed_long"):
                raise self._error("this string is never closed", token.start)
            if token.kind == "opener":
                openers.append(token)
            elif token.kind == "closer" and not openers:
                raise self._error(f"this {token.text} closes nothing", token.start)
            elif token.kind == "closer" and token.text != (closer := CLOSER_OF[openers.pop().text]):
                raise self._error(f"expected {closer}", token.start)
        if openers:
            raise self._error(f"this {openers[-1].text} is never closed", openers[-1].start)

    def steps(self, depth: int) -> list[Step]:
        steps: list[Step] = []
        while self._next.kind not in ("end", "closer"):
            if self._next.kind == "separator":
                self._take()
            else:
                steps += self._step(depth)
        return steps

    def _step(self, depth: int) -> list[Step]:
        word = self._next
        if word.kind != "name":
            raise self._error("expected a statement; `help` lists them")
        if self._after_next.text == "=":
            return self._assignment()
        if word.text in TYPES:
            return self._declarations()
        if word.text in STATEMENTS:
            return [self._command(STATEMENTS[word.text], depth)]
        raise self._error(unknown(word.text, STATEMENTS))

    def _assignment(self) -> list[Step]:
        line, name = self._line(self._next.start), self._variable()
        self._take()
        value = self._phrase("a value")
        self._expect_end()
        return [Assignment(line, name, value)]

    def _declarations(self) -> list[Step]:
        line, kind = self._line(self._next.start), self._phrase("a type")
        steps: list[Step] = []
        while not steps or self._accept(","):
            name = self._variable()
            steps.append(Declaration(line, name, kind))
            if self._accept("="):
                steps.append(Assignment(line, name, self._phrase("a value", until=",")))
        self._expect_end()
        return steps

    def _variable(self) -> str:
        name = self._next.text
        if not name.isidentifier():
            raise self._error("expected the name of a variable")
        if keyword.iskeyword(name) or name in LITERAL_WORDS or name == "_":
            raise self._error(f"{name} cannot be the name of a variable")
        return self._take().text

    def _command(self, statement: Statement, depth: int) -> Command:
        line = self._line(self._take().start)
        file = self._file() if statement.has_file else Phrase([])
        operand = Phrase([])
        if statement.operand and not (statement.optional and self._omits_operand(statement)):
            operand = self._phrase(statement.operand.noun, links=statement.operand.links)
        clauses = self._clauses(statement)
        block = self._block(depth + 1) if statement.has_block else []
        self._expect_end(*(name for name in statement.clauses if name not in clauses))
        return Command(line, statement, file, operand, clauses, block)

    def _file(self) -> Phrase:
        """A string, or all that comes before the next space."""
        if self._at_end:
            raise self._error("expected the name of a file")
        tokens = [self._take()]
        depth = tokens[0].nesting
        while depth or (tokens[0].kind != "string" and not self._at_end and self._next.start == tokens[-1].end):
            depth += self._next.nesting
            tokens.append(self._take())
        return Phrase(tokens)

    def _omits_operand(self, statement: Statement) -> bool:
        clause = statement.clauses.get(self._next.text)
        return self._at_end or self._next.text == "{" or (clause is not None and not self._is_label(clause))

    def _is_label(self, clause: Clause) -> bool:
        """Whether a clause's word begins a template here, as in `name(?x)` or `name[4](?x)`."""
        if self._after_next.text == "(":
            return clause.yields_to_label or self._after_next.start == self._next.end
        following = self._tokens[self._at + 1 : self._at + 5]
        return ["N" if token.kind == "number" else token.text for token in following] == ["[", "N", "]", "("]

    def _clauses(self, statement: Statement) -> dict[str, Phrase]:
        clauses: dict[str, Phrase] = {}
        while clause := statement.clauses.get(self._next.text):
            if clause.name in clauses:
                raise self._error(f"{clause.name} is given twice")
            self._take()
            clauses[clause.name] = self._phrase(clause.operand.noun)
        return clauses

    def _block(self, depth: int) -> list[Step]:
        if depth > DEFAULT_LIMITS.nesting:
            raise self._error(f"blocks nest at most {DEFAULT_LIMITS.nesting} deep")
        if not self._accept("{"):
            raise self._error("expected {")
        steps = self.steps(depth)
        self._take()
        return steps

    def _phrase(self, noun: str, until: str | None = None, links: tuple[str, ...] = ()) -> Phrase:
        tokens: list[Token] = []
        depth = 0
        while depth or not (self._at_end or self._next.text == until or self._begins_anew(tokens, links)):
            depth += self._next.nesting
            tokens.append(self._take())
        if not tokens:
            raise self._error(f"expected {noun}")
        return Phrase(tokens)

    def _begins_anew(self, phrase: list[Token], links: tuple[str, ...]) -> bool:
        if not phrase or phrase[-1].text in links or self._next.text in links:
            return False
        return phrase[-1].ends_value and (self._next.is_word or self._next.text == "{")

    def _expect_end(self, *clauses: str) -> None:
        if not self._at_end:
            others = f"{', '.join(clauses)} or " if clauses else ""
            raise self._error(f"expected {others}the end of the statement")

    @property
    def _next(self) -> Token:
        return self._tokens[self._at]

    @property
    def _after_next(self) -> Token:
        return self._tokens[self._at + 1]

    @property
    def _at_end(self) -> bool:
        return self._next.kind in ("separator", "closer", "end")

    def _take(self) -> Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _accept(self, text: str) -> bool:
        found = self._next.text == text
        self._at += found
        return found

    def _line(self, offset: int) -> int:
        return self._first_line + bisect_left(self._breaks, offset)

    def _error(self, message: str, offset: int | None = None) -> Misread:
        offset = self._next.start if offset is None else offset
        return Misread(str(mistake(self._text, offset, message)), self._line(offset))
