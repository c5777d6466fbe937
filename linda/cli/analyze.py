"""`linda analyze` and its options."""

import gc
import io
import sys
from pathlib import Path

import click

from linda.cli.remote import ask, token_option
from linda.errors import InvalidRequest
from linda.wire.names import check_space_name

_RECURSION = 5000  # a long chain of `elif` or `+` is a deep tree
_FORMATS = ("text", "json", "mermaid", "github")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--format", "form", type=click.Choice(_FORMATS), default="text", show_default=True)
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too, such as a deadlock.")
@click.option("--apply", "url", metavar="URL", help="Merge the groups, and prepare the indexes, on this server.")
@token_option
def analyze(paths: tuple[Path, ...], form: str, strict: bool, url: str | None, token: str | None) -> None:
    """Read Python scripts, without running them, and say how they use their spaces.

    Exits with 0; 1 if there are findings other than warnings; 2 on an error, such as a file that does not parse.
    """
    from linda.analysis import formats, hangs, report

    sys.setrecursionlimit(max(_RECURSION, sys.getrecursionlimit()))
    gc.disable()  # the trees live until the end, and walking them again and again would double the time
    found = report.analyze(paths)
    if not found.files:
        raise InvalidRequest(f"there is no Python file in {formats.printable(', '.join(map(str, paths)))}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    click.echo(formats.FORMATS[form](found))
    notes = [formats.finding_line(each) for each in found.findings if form == "mermaid"]
    if form != "github":  # a runner obeys commands on standard error too
        notes += [f"{each.file}:{each.line}: {each.message}" for each in found.errors]
    for note in notes:
        click.echo(formats.printable(note), err=True)
    if url is not None:
        merges = [spaces for group in found.groups if len(spaces := list(filter(_is_name, group))) > 1]
        indexes = [index._asdict() for index in found.indexes if _is_name(index.space)]
        ask(url, token, "/v1/groups", {"merge": merges, "indexes": indexes})
        click.echo(f"applied to {url}: groups merged {len(merges)}, indexes prepared {len(indexes)}", err=True)
    failed = any(strict or each.code not in hangs.CODES for each in found.findings)
    sys.exit(2 if found.errors else 1 if failed else 0)


def _is_name(space: str) -> bool:
    try:
        return bool(check_space_name(space))
    except InvalidRequest:
        return False
