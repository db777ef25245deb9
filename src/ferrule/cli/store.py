"""`ferrule store`."""

import argparse
import io
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from ferrule.cli.report import Reporter
from ferrule.core.errors import FerruleError
from ferrule.store.capture import add_snapshot
from ferrule.store.collect import collect
from ferrule.store.restore import restore_snapshot
from ferrule.store.snapshots import differences, read_snapshots, remove_snapshots
from ferrule.store.statistics import statistics
from ferrule.store.store import Store
from ferrule.store.verify import verify

SIZE_UNITS = {"": 1, "b": 1} | {
    letter + suffix: base ** (power + 1)
    for power, letter in enumerate("kmgt")
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
AGE_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
DIFF_MARKS = {"added": "+", "removed": "-", "changed": "M", "mode": "P"}
PATHS_SHOWN = 5


def quantity(units: dict[str, int], example: str) -> Callable[[str], int]:
    def parse(text: str) -> int:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.strip().lower())
        if not found or found[2] not in units:
            raise argparse.ArgumentTypeError(f"{text!r} is not like {example}")
        return int(float(found[1]) * units[found[2]])

    return parse


def make_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("--dir", metavar="D", help="the store's folder; default: $FERRULE_STORE")
    common.add_argument("--json", action="store_true", help="print the result as JSON")
    common.add_argument("--threads", type=quantity({"": 1}, "4"), metavar="N", help="default: one for each processor")
    common.add_argument("--progress", action=argparse.BooleanOptionalAction, help="default: on a terminal")
    parser = argparse.ArgumentParser("ferrule store", description="Keep many builds in little space.", parents=[common])
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *operands: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, parents=[common])
        for operand in operands:
            added.add_argument(operand, metavar=operand.upper())
        return added

    add = command("add", "take a snapshot of a folder", "name", "folder")
    add.add_argument("--replace", action="store_true", help="replace a snapshot of the same name")
    restore = command("restore", "write a snapshot into a folder", "name", "folder")
    restore.add_argument("paths", nargs="*", default=[], metavar="PATH", help="only these files and folders")
    command("list", "list the snapshots, the oldest first")
    stats = command("stats", "show where the bytes are and what was saved")
    stats.add_argument("--streams", action="store_true", help="also show what each stream takes")
    command("diff", "list the paths that differ between two snapshots", "a", "b")
    command("verify", "check every byte, and rebuild the index")
    command("remove", "forget snapshots; gc frees their bytes").add_argument("names", nargs="+", metavar="NAME")
    gc = command("gc", "free what no snapshot needs")
    gc.add_argument("--max-size", type=quantity(SIZE_UNITS, "10G or 512MiB"), help="remove the oldest until it fits")
    gc.add_argument("--max-age", type=quantity(AGE_UNITS, "30d or 12h"), help="remove what was added longer ago")
    return parser


def readable(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.{0 if unit == 'B' else 1}f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


class Command:
    """Each `run_` method does one command, and shows its outcome both ways."""

    def __init__(self, options: argparse.Namespace, reporter: Reporter) -> None:
        self.options = options
        self.warnings = reporter.diagnostics.warnings
        self.bar: Any = None
        self.bar_lock = threading.Lock()

    def run(self) -> None:
        options = self.options
        try:
            if options.command == "add":
                os.stat(options.folder)  # a mistyped folder should not leave a new store behind
            store = Store(options.dir, create=options.command == "add", threads=options.threads)
            getattr(self, f"run_{options.command}")(store)
        except BrokenPipeError:
            raise
        except OSError as error:
            self.fail(FerruleError(f"{os.fsdecode(error.filename or options.dir)}: {error.strerror}"))
        except FerruleError as error:
            self.fail(error)

    def fail(self, error: FerruleError) -> NoReturn:
        self.show({"errors": error.messages}, [])
        raise error

    def progress(self, done: int, total: int) -> None:
        if self.options.progress:
            from tqdm import tqdm

            with self.bar_lock:
                if self.bar is None or self.bar.n >= self.bar.total:
                    self.bar = tqdm(total=total, desc=self.options.command, unit="B", unit_scale=True, leave=False)
                self.bar.update(done)

    def show(self, result: object, lines: list[str]) -> None:
        if self.bar is not None:
            self.bar.close()
        for line in [json.dumps(result, indent=2)] if self.options.json else lines:
            print(line)
        self.options.json = False  # a command prints one document, even if it then fails

    def run_add(self, store: Store) -> None:
        options = self.options
        snapshot, stored, skipped = add_snapshot(
            store, options.name, options.folder, replace=options.replace, progress=self.progress
        )
        self.warnings += [f"skipped {path}, which is not a file, a folder or a link" for path in skipped]
        line = f"{snapshot.name}: {snapshot.files} files, {readable(snapshot.size)}, stored in {readable(stored)}"
        self.show({**snapshot._asdict(), "stored": stored, "skipped": skipped}, [line])

    def run_restore(self, store: Store) -> None:
        options = self.options
        files = restore_snapshot(store, options.name, options.folder, options.paths, self.progress)
        size = sum(entry.size for entry in files)
        line = f"{options.name}: restored {len(files)} files, {readable(size)}"
        self.show({"name": options.name, "files": len(files), "size": size}, [line])

    def run_list(self, store: Store) -> None:
        snapshots, damaged = read_snapshots(store)
        self.warnings += map(str, damaged.values())
        lines = [
            f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(added))} {files:>8} files {readable(size):>9}  {name}"
            for name, added, _, files, size in snapshots
        ]
        self.show([snapshot._asdict() for snapshot in snapshots], lines)

    def run_stats(self, store: Store) -> None:
        found = statistics(store, by_stream=self.options.streams)
        kinds = "".join(f", {count} {kind}" for kind, count in found.objects.items())
        lines = [
            f"{found.snapshots} snapshots, {sum(found.objects.values())} objects{kinds}, {found.blocks} blocks",
            f"{readable(found.original):>10}  in all snapshots",
            f"{readable(found.distinct):>10}  in distinct objects",
            f"{readable(found.stored):>10}  stored, which saves {readable(max(found.original - found.stored, 0))}"
            f" ({found.original / found.stored:.1f} to 1)",
        ]
        for sizes in (found.where, found.streams):
            lines += [""] * bool(sizes)
            lines += [f"{readable(size):>10} {size / found.stored:6.1%}  {name}" for name, size in sizes.items()]
        self.show(found._asdict(), lines)

    def run_diff(self, store: Store) -> None:
        found = differences(store, self.options.a, self.options.b)
        marked = sorted((path, mark) for change, mark in DIFF_MARKS.items() for path in found[change])
        self.show(found, [f"{mark} {path}" for path, mark in marked])

    def run_verify(self, store: Store) -> None:
        verdict = verify(store, self.progress)
        lines = [] if verdict.problems else [f"{verdict.objects} objects are sound"]
        for name, paths in verdict.snapshots.items():
            more = f" and {len(paths) - PATHS_SHOWN} more" if len(paths) > PATHS_SHOWN else ""
            lines.append(f"snapshot {name} cannot restore {', '.join(paths[:PATHS_SHOWN])}{more}")
        self.show(verdict._asdict(), lines + [f"key {key} is lost" for key in verdict.keys])
        if verdict.problems:
            raise FerruleError(*verdict.problems)

    def run_remove(self, store: Store) -> None:
        with store.using():
            remove_snapshots(store, self.options.names)
        self.show({"removed": self.options.names}, [])

    def run_gc(self, store: Store) -> None:
        limit = self.options.max_size
        done = collect(store, max_size=limit, max_age=self.options.max_age, progress=self.progress)
        if limit is not None and done.size_after > limit:
            self.warnings.append(f"the store is still larger than {readable(limit)}: the newest snapshot is kept")
        lines = [f"removed {name}" for name in done.removed]
        self.show(done._asdict(), [*lines, f"{readable(done.size_before)} before, {readable(done.size_after)} after"])


def main(arguments: list[str]) -> NoReturn:
    parser = make_parser()
    defaults = {"dir": os.environ.get("FERRULE_STORE"), "json": False, "threads": None, "progress": sys.stderr.isatty()}
    options = parser.parse_args(arguments, argparse.Namespace(**defaults))
    if not options.dir:
        parser.error("give the store's folder with --dir, or in FERRULE_STORE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")
    reporter = Reporter("ferrule store")
    reporter.run_and_exit(Command(options, reporter).run)
