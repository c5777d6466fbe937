"""`linda groups`: listing and splitting a running server's causal groups."""

import click

from linda.cli.remote import ask, token_option, url_option


@click.command()
@click.argument("action", type=click.Choice(["list", "split"]), default="list")
@click.argument("spaces", nargs=-1, metavar="[SPACE]...")
@url_option
@token_option
def groups(action: str, spaces: tuple[str, ...], url: str, token: str | None) -> None:
    """List a server's causal groups, one a line. `split SPACE...` first sets those spaces apart from the rest."""
    if (action == "split") != bool(spaces):
        raise click.UsageError("split takes one or more spaces, and list takes none")
    found = ask(url, token, "/v1/groups/split", {"spaces": spaces}) if spaces else ask(url, token, "/v1/groups")
    for group in found:
        click.echo(" ".join(group))
