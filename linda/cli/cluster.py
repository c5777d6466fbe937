"""`linda cluster`: a table of a cluster's nodes, with their load and groups."""

import json
from typing import Any

import click

from linda.cli.remote import ask, token_option, url_option

_LOAD = ("tuples", "written", "waiters", "clients")
_GROUPS, _MEMBERS = 8, 4  # shown of a node, and of a group


@click.command()
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="json leaves out no group.")
@url_option
@token_option
def cluster(form: str, url: str, token: str | None) -> None:
    """List a cluster's nodes, with their load and their causal groups."""
    nodes = ask(url, token, "/v1/cluster", member="nodes")
    if form == "json":
        click.echo(json.dumps({"nodes": nodes}, indent=2))
    elif nodes:
        click.echo(_table(nodes))
    else:
        click.echo("This is a single server. Servers with one --store postgresql://... form a cluster.")


def _table(nodes: list[Any]) -> str:
    rows = [["NODE", "STATE", *map(str.upper, _LOAD), "GROUPS"], *map(_row, nodes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<<" + ">" * len(_LOAD) + "<"
    return "\n".join("  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows)


def _row(node: dict[str, Any]) -> list[str]:
    groups = [_some(group, _MEMBERS, "+") for group in node["groups"]]
    load = [f"{node['load'].get(name, 0):,}" for name in _LOAD]
    return [node["url"], node["state"], *load, _some(groups, _GROUPS, ", ") or "-"]


def _some(names: list[str], most: int, between: str) -> str:
    return between.join(names if len(names) <= most else [*names[:most], f"({len(names) - most:,} more)"])
