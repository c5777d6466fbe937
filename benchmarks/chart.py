"""`python -m benchmarks.chart FILE OUT.svg` draws each ratio of a run.

The scale is logarithmic, so half the speed lies as far left of 1 as twice the speed lies right. The picture
brings its own background, in light and in dark.
"""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import click

WIDTH, LEFT, RIGHT, TOP, ROW = 880, 450, 800, 76, 36
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d8dee4; --bar: #0969da }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9ea7b3; --rule: #30363d; --bar: #4493f8 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.heading { font-size: 15px; font-weight: 600 } .note { font-size: 11px; fill: var(--faint) }
.paper { fill: var(--paper) } .rule { fill: var(--rule) } .parity { fill: var(--faint) } .bar { fill: var(--bar) }
"""


class Row(NamedTuple):
    title: str
    note: str
    status: str
    ratio: float | None


def rows_of(run: dict[str, Any]) -> list[Row]:
    """A benchmark that was skipped or failed keeps its row. One with a lone contestant has no ratio, and none."""
    return [_row(entry) for entry in run["benchmarks"] if entry["ratio"] is not None or entry["reason"]]


def _row(entry: dict[str, Any]) -> Row:
    if entry["ratio"] is None:
        return Row(entry["title"], entry["reason"], entry["status"], None)
    ours, theirs, *_ = (contestant["name"] for contestant in entry["contestants"])
    return Row(entry["title"], f"{ours} ÷ {theirs}, in {entry['unit']}", entry["status"], entry["ratio"])


class Scale:
    """Whole decades, enough for every ratio."""

    def __init__(self, rows: list[Row]) -> None:
        powers = [math.log10(row.ratio) for row in rows if row.ratio is not None]
        self.powers = range(math.floor(min([-1, *powers])), math.ceil(max([1, *powers])) + 1)

    def x(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(ratio) - self.powers[0]) / (len(self.powers) - 1)


def draw(run: dict[str, Any]) -> str:
    rows = rows_of(run)
    scale, height = Scale(rows), TOP + ROW * len(rows) + 12
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}", role="img")
    heading = SubElement(svg, "title").text = "Each ratio, on a logarithmic scale"
    SubElement(svg, "style").text = STYLE
    _box(svg, "paper", 0, 0, WIDTH, height)
    _text(svg, "heading", 16, 26, heading)
    setting = "Linda {linda}, Python {python}, {system}, {cores} cores. Medians of {rounds} rounds.".format_map(run)
    _text(svg, "note", 16, 44, "A quick run: the figures mean nothing." if run["quick"] else setting)
    for power in scale.powers:
        x = scale.x(10.0**power)
        _box(svg, "rule" if power else "parity", x - 0.5, TOP - 4, 1, ROW * len(rows) + 4)
        _text(svg, "note", x, TOP - 10, f"{10.0**power:g}", "middle")
    for number, row in enumerate(rows):
        _draw_row(svg, row, scale, TOP + ROW * number)
    return tostring(svg, encoding="unicode") + "\n"


def _draw_row(svg: Element, row: Row, scale: Scale, top: float) -> None:
    _text(svg, "title", 16, top + 15, _shortened(row.title, 66))
    _text(svg, "note", 16, top + 29, _shortened(row.note, 78))
    if row.ratio is not None:
        start, end = sorted([scale.x(1), scale.x(row.ratio)])
        _box(svg, "bar", start, top + 11, max(end - start, 2), 14)
        _text(svg, "ratio", RIGHT + 62, top + 23, f"{row.ratio:,.{0 if row.ratio >= 100 else 2}f}", "end")
    else:
        _text(svg, "note", RIGHT + 62, top + 23, row.status, "end")


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _box(svg: Element, kind: str, x: float, y: float, width: float, height: float) -> None:
    SubElement(svg, "rect", {"class": kind}, x=f"{x:.1f}", y=f"{y:.1f}", width=f"{width:.1f}", height=f"{height:.1f}")


def _text(svg: Element, kind: str, x: float, y: float, text: str, anchor: str = "start") -> None:
    SubElement(svg, "text", {"class": kind, "text-anchor": anchor}, x=f"{x:.1f}", y=f"{y:.1f}").text = text


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("out", metavar="OUT.svg", type=click.Path(dir_okay=False, path_type=Path))
def main(file: Path, out: Path) -> None:
    """Draw the results that `python -m benchmarks --json FILE` wrote."""
    try:
        out.write_text(draw(json.loads(file.read_bytes())), encoding="utf-8")
    except OSError as error:
        raise click.ClickException(str(error)) from None
    except (ValueError, LookupError, TypeError) as error:
        raise click.ClickException(f"{file} is not what `python -m benchmarks --json` writes: {error!r}") from None


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.chart")
