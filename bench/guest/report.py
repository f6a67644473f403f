#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Print the footprint programs' figures as a table, and draw those at rest.

usage: report.py FIGURES SVG
"""
import math
import sys
from pathlib import Path
from typing import Callable, NamedTuple

TRANSPORTS = {
    "static": ("static rings", "#777777"),
    "rsocket": ("rsocket", "#b8860b"),
    "ucx": ("UCX rc_verbs", "#c0392b"),
    "libdca": ("libdca", "#1565c0"),
}
PANEL_WIDTH, HEIGHT = 450, 330
LEFT, RIGHT, TOP, BOTTOM = 90, 285, 45, 280
DECADES = 4  # from 1 MiB


class Run(NamedTuple):
    """One process's memory, in KiB."""

    transport: str
    endpoints: int
    pinned: int
    peak_pinned: int
    resident: int
    peak_resident: int


def read_runs(path: Path) -> list[Run]:
    lines = (line.split() for line in path.read_text().splitlines())
    return [Run(name, *map(int, figures)) for name, *figures in lines]


def print_table(runs: list[Run]) -> None:
    print("The whole process in MiB, and in brackets KiB for each endpoint.\n")
    print("| Transport | Endpoints | VmPin at rest | in the burst | RSS at rest | in the burst |")
    print("|---" * 6 + "|")
    for run in runs:
        cells = (f"{kib / 1024:,.0f} ({kib / run.endpoints:,.1f})" for kib in run[2:])
        print(f"| {TRANSPORTS[run.transport][0]} | {run.endpoints:,} | {' | '.join(cells)} |")


def x_of(endpoints: int) -> float:
    return LEFT + (RIGHT - LEFT) * (math.log10(endpoints) - 2) / 2


def y_of(mib: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * math.log10(max(mib, 1)) / DECADES


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#333") -> str:
    return f"<text x='{x:.0f}' y='{y:.0f}' text-anchor='{anchor}' fill='{colour}'>{words}</text>"


def draw_panel(title: str, runs: list[Run], kib_of: Callable[[Run], int]) -> list[str]:
    shapes = [text(LEFT, 24, title), text(x_of(1000), BOTTOM + 40, "RC endpoints", "middle")]
    for mib in (10**decade for decade in range(DECADES + 1)):
        shapes.append(f"<path d='M{LEFT} {y_of(mib):.0f}H{RIGHT}' stroke='#ddd'/>")
        shapes.append(text(LEFT - 6, y_of(mib) + 4, f"{mib:,} MiB", "end"))
    for count in sorted({run.endpoints for run in runs}):
        shapes.append(text(x_of(count), BOTTOM + 20, f"{count:,}", "middle"))

    lines = [[run for run in runs if run.transport == name] for name in TRANSPORTS]
    label_y = 0.0
    for line in sorted(lines, key=lambda line: -kib_of(line[-1])):
        name, colour = TRANSPORTS[line[0].transport]
        points = " ".join(f"{x_of(r.endpoints):.0f},{y_of(kib_of(r) / 1024):.0f}" for r in line)
        last = kib_of(line[-1]) / 1024
        label_y = max(y_of(last) + 4, label_y + 15)
        shapes.append(f"<polyline fill='none' stroke='{colour}' points='{points}'/>")
        where = f" at {line[-1].endpoints:,}" if x_of(line[-1].endpoints) < RIGHT else ""
        shapes.append(text(RIGHT + 6, label_y, f"{name}: {last:,.0f}{where}", colour=colour))
    return shapes


def draw(runs: list[Run]) -> str:
    return "\n".join([
        f"<svg xmlns='http://www.w3.org/2000/svg' width='{2 * PANEL_WIDTH}' height='{HEIGHT}'"
        " font-family='sans-serif' font-size='13' stroke-width='2'>",
        "<rect width='100%' height='100%' fill='#fff'/>",
        *draw_panel("Pinned at rest, on Soft-RoCE", runs, lambda run: run.pinned),
        f"<g transform='translate({PANEL_WIDTH})'>",
        *draw_panel("Resident at rest, on Soft-RoCE", runs, lambda run: run.resident),
        "</g>\n</svg>\n",
    ])


if __name__ == "__main__":
    all_runs = read_runs(Path(sys.argv[1]))
    print_table(all_runs)
    Path(sys.argv[2]).write_text(draw(all_runs))
