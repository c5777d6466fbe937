"""The guard language as a calculator: `expr(...)`, actuals such as `index + 1`, and the shell's assignments."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from linda.errors import InvalidGuard
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.guard import tree
from linda.match.guard.budget import UNITS, OverBudget, Unknown
from linda.match.guard.evaluation import Compiler, Frame
from linda.match.values.native import canonical


class Expression:
    def __init__(self, text: str, root: tree.Node, limits: Limits) -> None:
        self.text = text
        self.names = root.names
        self._root, self._limits = root, limits
        self._step = Compiler({}).step(root)

    def evaluate(self, params: Mapping[str, Any], spend: Callable[[int], None] = lambda units: None) -> Any:
        """The value, given canonical parameters. Where a guard would be unknown, this raises and says why.

        `spend` is told of the effort.
        """
        if missing := sorted(name for name in self.names if name not in params):
            from linda.match.guard.parsing import refusal

            raise refusal(self.text, tree.first_use(self._root, missing[0]).at, f"unknown name `{missing[0]}`")
        frame = Frame(params, self._limits)
        frame.left += 2 * len(self.text)  # so that a literal of any length can be read
        try:
            value = self._step(frame)
            if isinstance(self._root, tree.Name):
                return value
            frame.charge_whole(value)  # `[row] * 1000` is quick to make, and slow to check and to send
        except Unknown as unknown:
            raise InvalidGuard(f"cannot evaluate {self._excerpt()}: {unknown}") from None
        except OverBudget as overrun:
            raise InvalidGuard(f"{self._excerpt()} is over its budget: {overrun}") from None
        finally:
            spend(UNITS + 2 * len(self.text) - frame.left)
        return canonical(value, self._limits)

    def _excerpt(self) -> str:
        return repr(self.text if len(self.text) <= 80 else self.text[:77] + "...")


@lru_cache(maxsize=256)
def parse_expression(text: str, limits: Limits = DEFAULT_LIMITS) -> Expression:
    from linda.match.guard.parsing import parse  # it loads `ast`, which most clients never need

    return Expression(text, parse(text, limits), limits)
