"""`ferrule size`."""

import argparse
import json
import os
import shutil
import sys
from typing import NoReturn

from ferrule.api import report
from ferrule.api.report import Change, Row, Sizes, View
from ferrule.cli.parsers import count, new_parser, print_any_name
from ferrule.cli.report import BOLD, FAINT, GREEN, RED, Reporter, as_text, paint
from ferrule.core.errors import FerruleError
from ferrule.core.outputs import Outputs
from ferrule.report.size.sizes import VIEWS

DESCRIPTION = """\
Show where the bytes of a Windows or Mach-O program or library went.
With two binaries, show what grew from the first to the second."""
EXAMPLES = """\
examples:
  ferrule size app.exe                      the largest of each kind
  ferrule size app.exe --by template -n 50  the templates that cost most
  ferrule size old/app new/app              what grew
  ferrule size app --html app.html          a treemap to zoom and search

The manual is docs/size-and-why.md."""
USUAL_VIEWS: list[View] = ["section", "library", "object", "namespace", "template", "symbol"]
USUAL_ROWS = 10
NARROWEST_NAME = 30
NARROWEST_FIGURE = 12
SNIFFED_SIZE = 1024


def make_parser() -> argparse.ArgumentParser:
    parser = new_parser("size", DESCRIPTION, EXAMPLES, "%(prog)s [options] [OLD] BINARY")
    parser.add_argument("binaries", nargs="+", metavar="BINARY", help="a PE or Mach-O file")
    parser.add_argument("--by", action="append", choices=VIEWS, metavar="VIEW", help="%(choices)s; may be repeated")
    parser.add_argument(
        "-n", "--top", type=count, metavar="N", help="rows to show, or 0 for all; default: 10, all in JSON"
    )
    parser.add_argument("--pdb", action="append", default=[], metavar="FILE", help="the PDB, once for each binary")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON instead of tables")
    form.add_argument("--html", metavar="FILE", help="write a self-contained page with a treemap")
    return parser


def with_rest(rows: list[Row], top: int) -> list[Row]:
    """What is not shown becomes one row, so that a table still adds up."""
    return (
        rows if not top or len(rows) <= top + 1 else [*rows[:top], total_of(f"[{len(rows) - top:,} more]", rows[top:])]
    )


def changes_with_rest(changes: list[Change], top: int) -> list[Change]:
    if not top or len(changes) <= top + 1:
        return changes
    name, rest = f"[{len(changes) - top:,} more]", changes[top:]
    old, new = total_of(name, [each.old for each in rest]), total_of(name, [each.new for each in rest])
    return [*changes[:top], Change(name, old, new)]


def total_of(name: str, rows: list[Row]) -> Row:
    _, *columns = zip(*rows, strict=True)
    return Row(name, *map(sum, columns))


def print_table(view: View, headings: list[str], rows: list[tuple[list[str], str]], colours: list[str]) -> None:
    """A row is its figures and its name. Only a terminal has long names cut short."""
    widths = [
        max(NARROWEST_FIGURE, *map(len, column)) for column in zip(headings, *(cells for cells, _ in rows), strict=True)
    ]
    room = max(shutil.get_terminal_size().columns - sum(widths) - len(widths) - 1, NARROWEST_NAME)
    is_terminal = sys.stdout.isatty()
    print("\n" + paint(" ".join([*map(str.rjust, headings, widths), "", view]), BOLD))
    for (cells, name), colour in zip(rows, colours, strict=True):
        name = as_text(name)
        if is_terminal and len(name) > room:
            name = name[: room - 1] + "…"
        first, *others = map(str.rjust, cells, widths)
        print(
            paint(first, colour) if colour else first, *others, "", paint(name, FAINT) if name.startswith("[") else name
        )


def print_sizes(sizes: Sizes, views: list[View], top: int) -> None:
    print(f"{as_text(sizes.path)}: {sizes.format}, {sizes.file_size:,} bytes, {sizes.memory_size:,} in memory")
    for view in views:
        rows = [
            ([f"{size:,}", f"{size / sizes.file_size:.1%}", f"{in_memory:,}", f"{symbols:,}" if symbols else ""], name)
            for name, size, in_memory, symbols in with_rest(sizes.by(view), top)
        ]
        print_table(view, ["file", "share", "memory", "symbols"], rows, [""] * len(rows))


def print_changes(old: Sizes, new: Sizes, views: list[View], top: int) -> None:
    growth = new.file_size - old.file_size
    print(f"{as_text(old.path)} to {as_text(new.path)}: {old.file_size:,} to {new.file_size:,} bytes,", end=" ")
    print(f"{growth:+,} ({growth / old.file_size:+.1%})")
    tables = {view: changes_with_rest(report.compare(old, new, view), top) for view in views}
    for view, changes in tables.items():
        if changes:
            rows = [(cells_of(change), change.name) for change in changes]
            colours = [RED if each.file_growth > 0 else GREEN if each.file_growth else "" for each in changes]
            print_table(view, ["file", "old", "new", "memory"], rows, colours)
    if not any(tables.values()):
        print("No size differs.")


def cells_of(change: Change) -> list[str]:
    sizes = [f"{row.file_size:,}" if row.file_size or row.memory_size else "-" for row in (change.old, change.new)]
    return [f"{change.file_growth:+,}", *sizes, f"{change.memory_growth:+,}"]


def facts_of(sizes: Sizes) -> dict[str, object]:
    return {"path": sizes.path, "format": sizes.format, "file_size": sizes.file_size, "memory_size": sizes.memory_size}


def document_of(old: Sizes | None, new: Sizes, views: list[View], top: int) -> dict[str, object]:
    if old is None:
        return facts_of(new) | {"by": {view: [row._asdict() for row in with_rest(new.by(view), top)] for view in views}}
    changes = {view: [*map(fields_of, changes_with_rest(report.compare(old, new, view), top))] for view in views}
    return {"old": facts_of(old), "new": facts_of(new), "by": changes}


def fields_of(change: Change) -> dict[str, object]:
    old, new = (dict(zip(Row._fields[1:], row[1:], strict=True)) for row in (change.old, change.new))
    growth = {"file_growth": change.file_growth, "memory_growth": change.memory_growth}
    return {"name": change.name, **growth, "old": old, "new": new}


def write_page(path: str, old: Sizes | None, new: Sizes) -> None:
    """`--html` takes a value, and a user who thinks otherwise names a binary there."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            if b"\0" in file.read(SNIFFED_SIZE):
                raise FerruleError(f"{path} is a binary file, so --html will not replace it")
    with Outputs() as outputs:
        outputs.write(path, report.treemap(new, since=old).encode())
        outputs.commit()


def run(options: argparse.Namespace, reporter: Reporter) -> list[Sizes]:
    pdbs = options.pdb or [None] * len(options.binaries)
    read = [report.size(path, pdb=pdb) for path, pdb in zip(options.binaries, pdbs, strict=True)]
    reporter.diagnostics.warnings += [as_text(warning) for sizes in read for warning in sizes.warnings]
    old, new = read if len(read) == 2 else (None, read[0])
    views, top = options.by or USUAL_VIEWS, USUAL_ROWS if options.top is None else options.top
    if options.html is not None:
        write_page(options.html, old, new)
    elif options.json:
        print(json.dumps(document_of(old, new, views, options.top or 0)))
    elif old:
        print_changes(old, new, views, top)
    else:
        print_sizes(new, views, top)
    return read


def main(arguments: list[str]) -> NoReturn:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    if len(options.binaries) > 2:
        parser.error("give one binary, or two to compare")
    if options.pdb and len(options.pdb) != len(options.binaries):
        parser.error("give --pdb once for each binary, or not at all")
    if options.html is not None and (options.by or options.top is not None):
        parser.error("the page has every view and row, so --html takes neither --by nor --top")
    print_any_name()
    reporter = Reporter("ferrule size")
    reporter.run_and_exit(lambda: run(options, reporter))
