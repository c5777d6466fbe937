"""The scripts that are analysed together, with the modules of their own that they import."""

import ast
import copy
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from linda.analysis.valueflow.files import Script, Unreadable, locate, parse, roots_of, scripts_in
from linda.analysis.valueflow.scopes import Outline, Scope, Step

_OURS = frozenset({"linda", "linda_client", "linda_shell"})


class Program:
    def __init__(
        self,
        paths: Iterable[Path],
        imported: Callable[[str], Path | None] | None = None,
        admits: Callable[[Script], bool] = lambda _: True,
    ) -> None:
        """`imported` says where a module is. Without it, modules are looked for where Python would find them.

        A script that `admits` turns down is left out, and its imports are not followed.
        """
        self.modules: dict[Path, Scope] = {}
        self.scopes: dict[ast.AST, Scope] = {}
        self.steps: list[Step] = []
        self.errors: list[Unreadable] = []
        self._imported, self._admits = imported, admits
        self._located: dict[tuple[Path, str, int], Path | None] = {}
        self._tried: set[Path] = set()
        paths = list(paths)
        folders = (Path(os.path.realpath(path)) for path in paths if path.is_dir())
        self._roots = list(dict.fromkeys([*folders, Path.cwd()]))
        files = [file for path in paths for file in scripts_in(path)]
        for file in files:
            self._load(file, given=True)
        self._homes = _by_name(self.modules)
        for step in self.steps:  # grows as modules are found
            if isinstance(step.node, ast.Import | ast.ImportFrom):
                self._follow(step.node, step.scope.script)

    def fork(self) -> "Program":
        """The same program, to which scopes and steps can be added without changing this one."""
        forked = copy.copy(self)
        forked.scopes, forked.steps = dict(self.scopes), list(self.steps)
        return forked

    def find(self, script: Script, module: str, level: int = 0) -> Path | None:
        key = script.path.parent, module, level
        if key not in self._located:
            found = self._search(script.path, module, level)
            self._located[key] = found and Path(os.path.realpath(found))
        return self._located[key]

    def _search(self, script: Path, module: str, level: int) -> Path | None:
        top = module.partition(".")[0]
        if level:
            return locate(module, script.parents[level - 1 : level])
        if top in _OURS:
            return None
        if self._imported:
            return self._imported(module)
        found = locate(module, [*roots_of(script), *self._roots])
        if top in sys.stdlib_module_names:
            return found if found and found.suffix == ".py" and found != script else None
        return found or self._homes.get(module)

    def _follow(self, node: ast.Import | ast.ImportFrom, script: Script) -> None:
        names, level = [alias.name for alias in node.names], 0
        if isinstance(node, ast.ImportFrom):
            level = node.level
            names = [f"{node.module}.{name}" if node.module else name for name in names] + [node.module or ""]
        for name in names:
            script.uses_linda |= name.partition(".")[0] == "linda_client"
            parts = name.split(".")
            for length in range(len(parts)):
                if (found := self.find(script, ".".join(parts[: length + 1]), level)) and found.suffix == ".py":
                    self._load(found, given=False)

    def _load(self, file: Path, given: bool) -> None:
        if file in self._tried or (path := Path(os.path.realpath(file))) in self._tried:
            return
        self._tried.add(path)
        near = not given and path.is_relative_to(Path.cwd())
        script = parse(path, str(path.relative_to(Path.cwd()) if near else file), given)
        if isinstance(script, Unreadable):
            self.errors += [script] * given
            return
        if not self._admits(script):
            return
        try:
            outline = Outline(script)
        except RecursionError:
            self.errors += [Unreadable(script.name, 1, "is nested too deeply")] * given
            return
        self.modules[path] = outline.top
        self.scopes.update(outline.scopes)
        self.steps += outline.steps


def _by_name(paths: Iterable[Path]) -> dict[str, Path | None]:
    """The given scripts by the names that would import them if their folders were on the path; None if two clash."""
    named: dict[str, Path | None] = {}
    for path in paths:
        parts = path.relative_to(roots_of(path)[0]).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        named[name] = None if name in named else path
    return named
