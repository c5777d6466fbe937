"""What the `linda`, `linda-shell` and `linda-worker` commands share.

Windows has no shell that expands arguments, so there click expands globs, variables and `~` in all of them. It cannot
see quotes, and would turn `--write 'pages*'` into the names of files. So that is off, and paths expand their own `~`.
"""

import os
from typing import Any

import click


class Command(click.Command):
    """A command that takes its arguments as they are given."""

    def main(self, *args: Any, **options: Any) -> Any:
        options.setdefault("windows_expand_args", False)
        return super().main(*args, **options)


class UserPath(click.Path):
    """A path that may begin with `~`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)


class UserFile(click.File):
    """A file whose path may begin with `~`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(os.path.expanduser(value), param, ctx)
