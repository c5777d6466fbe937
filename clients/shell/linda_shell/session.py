"""One run of the shell."""

from linda_client import LindaError, Timeout
from linda_shell.context import Context, Status
from linda_shell.parsing import Misread, parse
from linda_shell.source import Passage
from linda_shell.statements import run


class Session(Context):
    """A context that also reads text. Statements know only the context, since the parser depends on them."""

    def execute(self, passage: Passage, script: str | None = None) -> bool:
        """Parse a passage and run it. If a timeout or an error stops it, say so and return False."""
        try:
            run(self, parse(passage))
        except LindaError as error:
            line = error.line if isinstance(error, Misread) else self.line
            self.fail(error, f"{script}:{line}" if script else None)
            return False
        return True

    def fail(self, error: LindaError, place: str | None) -> None:
        heading, self.status = ("timeout", Status.NO_MATCH) if isinstance(error, Timeout) else ("error", Status.ERROR)
        self.output.complain(f"{place}: {heading}" if place else heading, str(error))
