"""The `python -m benchmarks` command."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import TextIO

import click

from benchmarks.catalogue import choose
from benchmarks.harness import report
from benchmarks.harness.contest import hold
from benchmarks.harness.stage import FULL, QUICK


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--quick", is_flag=True, help="Only prove that each one works. The figures mean nothing.")
@click.option("--rounds", type=click.IntRange(1), default=FULL.rounds, show_default=True, help="Fewer are quicker.")
@click.option("--list", "listing", is_flag=True, help="List the benchmarks, and run none.")
@click.option("--json", "json_file", type=click.File("w", "utf-8", lazy=False), help="Also write the results here.")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path),
    default=".",
    help="Where servers keep their files meanwhile. The default is here, as the temporary folder may be in memory.",
)
def main(
    names: tuple[str, ...], quick: bool, rounds: int, listing: bool, json_file: TextIO | None, folder: Path
) -> None:
    """Run all benchmarks, or those with these names or topics. Each starts its own servers, on loopback.

    The exit status is 1 if a contestant failed to do its work. A missing peer is only reported.
    """
    try:
        chosen = choose(names)
    except LookupError as error:
        raise click.UsageError(str(error)) from None
    if listing:
        click.echo(report.listing(chosen))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinding is what stops the servers
    os.environ["LINDA_BUSY_WAIT"] = "0"  # no peer busy-waits
    effort = QUICK if quick else FULL._replace(rounds=rounds)
    click.echo(report.heading(effort))
    results = []
    for benchmark in chosen:
        click.echo(f"\n{benchmark.name}: {benchmark.title}")
        results.append(hold(benchmark, effort, folder))
        click.echo(report.table(results[-1]))
    click.echo(f"\n{report.summary(results)}")
    if json_file is not None:
        print(json.dumps(report.document(results, effort), indent=2), file=json_file)
    if any(result.status == "failed" for result in results):
        sys.exit(1)
