"""Draw the tables that `python -m benchmarks` prints: from its output, or from the pages that hold them."""

import argparse
import fileinput
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

PAIR = r" *([\d.]+)(?: s)?, ([\d.]+)(?: s)? *\|"
RATIO = r" *[\d.]+[x%] *\|"
ROW = re.compile(rf"\| *([^|]+?) *\|{PAIR} *([\d.]+)x *\|{PAIR}{RATIO}{PAIR}{RATIO}")
BAR, PEER = "#2563c9", "#555b63"


class Row(NamedTuple):
    """Each figure is ferrule's, and then its peer's."""

    case: str
    wall: tuple[float, float]
    memory: tuple[float, float]
    speed_up: float  # from before the times were rounded


def read_rows(lines: Iterable[str]) -> list[Row]:
    """Of two rows for one case, the later counts."""
    rows = {}
    for found in filter(None, map(ROW.match, lines)):
        wall, peer_wall, speed_up, _, _, memory, peer_memory = map(float, found.groups()[1:])
        rows[found[1]] = Row(found[1], (wall, peer_wall), (memory, peer_memory), speed_up)
    return list(rows.values())


def draw_shares(axes: Axes, title: str, pairs: list[tuple[float, float]], labels: list[str]) -> None:
    shares = [ours / peer for ours, peer in pairs]
    axes.barh(range(len(pairs)), [1] * len(pairs), height=0.62, color="#e4e6ea")
    axes.barh(range(len(pairs)), shares, height=0.62, color=BAR)
    for position, (share, label) in enumerate(zip(shares, labels, strict=True)):
        axes.text(max(1, share) + 0.02, position, label, va="center", fontsize=9)
    axes.axvline(1, color=PEER, linewidth=0.8)
    axes.set_title(title, loc="left", fontsize=11)
    axes.set(xlim=(0, max(1, *shares) + 0.62), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def draw(rows: list[Row], path: Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ferrule"})
    figure = Figure(figsize=(10, 1 + 0.34 * len(rows)), layout="constrained")
    time, memory = figure.subplots(1, 2, sharey=True)
    speeds = [f"{row.speed_up:.1f}x as fast, {row.wall[0]:.2f} s" for row in rows]
    draw_shares(time, "Wall time, as a share of LLVM's", [row.wall for row in rows], speeds)
    sizes = [f"{row.memory[0]:.0f} of {row.memory[1]:.0f} MiB" for row in rows]
    draw_shares(memory, "Peak memory, as a share of LLVM's", [row.memory for row in rows], sizes)
    time.set_yticks(range(len(rows)), [row.case for row in rows])
    time.set_ylim(len(rows) - 0.4, -0.6)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="FILE", help="default: standard input")
    parser.add_argument("-o", "--output", type=Path, default="docs/benchmarks.svg", help="default: %(default)s")
    args = parser.parse_args()
    with fileinput.input(args.tables, encoding="utf-8") as lines:
        rows = read_rows(lines)
    if not rows:
        parser.error("there is no table of results in the input")
    draw(rows, args.output)


if __name__ == "__main__":
    main()
