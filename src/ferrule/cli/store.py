"""`ferrule store`."""

import argparse
import gc
import json
import os
import sys
import threading
import time
from contextlib import nullcontext
from typing import Any, NoReturn

from ferrule.api.store import Store
from ferrule.cli.parsers import VERSION
from ferrule.cli.quantities import AGE_UNITS, parse_age, parse_size, quantity
from ferrule.cli.report import Reporter, as_text
from ferrule.core.errors import FerruleError
from ferrule.store.files import naming_files

DEFAULT_PORT = 8080
LAST_PORT = 65535
WRITING_COMMANDS = ("add", "remove", "gc", "push")
DIFF_MARKS = {"added": "+", "removed": "-", "changed": "M", "mode": "P"}
PATHS_SHOWN = 5
OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # a manifest's entries form no cycles, and searching them for one is slow


def make_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("--dir", metavar="D", help="the store's folder; default: $FERRULE_STORE")
    common.add_argument("--remote", metavar="s3://BUCKET/PREFIX", help="use the store in a bucket, with its index in D")
    common.add_argument("--endpoint", metavar="URL", help="the S3 service; default: $AWS_ENDPOINT_URL, or Amazon's")
    common.add_argument("--json", action="store_true", help="print the result as JSON")
    common.add_argument("--threads", type=quantity({"": 1}, "4"), metavar="N", help="default: one for each processor")
    common.add_argument("--progress", action=argparse.BooleanOptionalAction, help="default: on a terminal")
    parser = argparse.ArgumentParser("ferrule store", description="Keep many builds in little space.", parents=[common])
    parser.add_argument("--version", action="version", version=VERSION)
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
    collect = command("gc", "free what no snapshot needs")
    collect.add_argument("--max-size", type=parse_size, help="remove the oldest until it fits")
    collect.add_argument("--max-age", type=parse_age, help="remove what was added longer ago")
    for name, summary in (("push", "copy snapshots to --remote"), ("pull", "copy snapshots from --remote")):
        copying = command(name, summary)
        copying.add_argument("names", nargs="*", default=[], metavar="NAME", help="default: all")
        copying.add_argument("--replace", action="store_true", help="replace other snapshots of the same names")
    add_serving_options(command("serve", "be a build cache for ccache, sccache and Bazel"))
    return parser


def add_serving_options(serve: argparse.ArgumentParser) -> None:
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="default: %(default)s; an address that others can reach needs a token")
    add("--port", type=quantity({"": 1}, "8080", most=LAST_PORT), default=DEFAULT_PORT, help="default: %(default)s")
    add("--token-file", metavar="FILE", help="tokens that read and write, one a line; also $FERRULE_STORE_TOKEN")
    add("--read-token-file", metavar="FILE", help="tokens that only read; also $FERRULE_STORE_READ_TOKEN")
    add("--read-only", action="store_true", help="write nothing, and follow what the writer does")
    add("--max-entry-size", type=parse_size, metavar="SIZE", help="also once decompressed; default: 256MiB")
    add("--max-size", type=parse_size, metavar="SIZE", help="evict the entries that have gone unused for longest")
    add("--max-age", type=parse_age, metavar="AGE", help="evict the entries that have gone unused for so long")
    add("--memory", type=parse_size, metavar="SIZE", help="for entries that are ready to send; default: 256MiB")
    add("--lease", type=quantity(AGE_UNITS, "30s", least=1), metavar="AGE", help="on --remote; default: 30s")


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
        try:
            with naming_files(self.options.dir):
                if self.options.command == "serve":
                    self.serve()
                else:
                    self.run_on_store()
        except FerruleError as error:
            self.show({"errors": error.messages}, [])
            raise

    def serve(self) -> None:
        from ferrule.cli.store_serve import run_server

        def announce(url: str) -> None:
            self.show({"url": url}, [f"serving {self.options.remote or self.options.dir} at {url}"])
            sys.stdout.flush()

        run_server(self.options, announce)

    def run_on_store(self) -> None:
        options, command = self.options, self.options.command
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        if command == "add":
            os.stat(options.folder)  # a mistyped folder should not leave a new store behind
        create = command == "add" or (bool(options.remote) and command != "push")
        local = Store(options.dir, create=create, threads=options.threads)
        remote = options.remote and local.remote(
            options.remote, write=command in WRITING_COMMANDS, endpoint=options.endpoint
        )
        with remote or nullcontext(local) as store:
            if command in ("push", "pull"):
                self.copy(*((local, store) if command == "push" else (store, local)))
            else:
                getattr(self, f"run_{command}")(store)

    def copy(self, source: Store, target: Store) -> None:
        names = self.options.names or [snapshot.name for snapshot in source.snapshots(self.warnings)]
        copied = [source.copy_to(target, name, replace=self.options.replace, progress=self.progress) for name in names]
        lines = [f"{name}: {objects} new files, stored in {readable(stored)}" for name, objects, stored in copied]
        self.show([each._asdict() for each in copied], lines)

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
        for line in [json.dumps(result, indent=2)] if self.options.json else map(as_text, lines):
            print(line)
        self.options.json = False  # a command prints one document, even if it then fails

    def run_add(self, store: Store) -> None:
        options = self.options
        snapshot, stored, skipped = store.add(
            options.name, options.folder, replace=options.replace, progress=self.progress
        )
        self.warnings += [f"skipped {as_text(path)}, which is not a file, a folder or a link" for path in skipped]
        line = f"{snapshot.name}: {snapshot.files} files, {readable(snapshot.size)}, stored in {readable(stored)}"
        self.show({**snapshot._asdict(), "stored": stored, "skipped": skipped}, [line])

    def run_restore(self, store: Store) -> None:
        options = self.options
        files = store.restore(options.name, options.folder, options.paths, progress=self.progress)
        size = sum(entry.size for entry in files)
        line = f"{options.name}: restored {len(files)} files, {readable(size)}"
        self.show({"name": options.name, "files": len(files), "size": size}, [line])

    def run_list(self, store: Store) -> None:
        snapshots = store.snapshots(self.warnings)
        lines = [
            f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(added))} {files:>8} files {readable(size):>9}  {name}"
            for name, added, _, files, size in snapshots
        ]
        self.show([snapshot._asdict() for snapshot in snapshots], lines)

    def run_stats(self, store: Store) -> None:
        found = store.statistics(by_stream=self.options.streams)
        keys = f", {found.keys} keys" * bool(found.keys)
        kinds = "".join(f", {count} {kind}" for kind, count in found.objects.items())
        lines = [
            f"{found.snapshots} snapshots{keys}, {sum(found.objects.values())} objects{kinds}, {found.blocks} blocks",
            f"{readable(found.original):>10}  in all snapshots{' and keys' * bool(keys)}",
            f"{readable(found.distinct):>10}  in distinct objects",
            f"{readable(found.stored):>10}  stored, which saves {readable(max(found.original - found.stored, 0))}"
            f" ({found.original / found.stored:.1f} to 1)",
        ]
        for sizes in (found.where, found.streams):
            lines += [""] * bool(sizes)
            lines += [f"{readable(size):>10} {size / found.stored:6.1%}  {name}" for name, size in sizes.items()]
        self.show(found._asdict(), lines)

    def run_diff(self, store: Store) -> None:
        found = store.diff(self.options.a, self.options.b)
        marked = sorted((path, mark) for change, mark in DIFF_MARKS.items() for path in found[change])
        self.show(found, [f"{mark} {path}" for path, mark in marked])

    def run_verify(self, store: Store) -> None:
        verdict = store.verify(progress=self.progress)
        lines = [] if verdict.problems else [f"{verdict.objects} objects are sound"]
        for name, paths in verdict.snapshots.items():
            more = f" and {len(paths) - PATHS_SHOWN} more" if len(paths) > PATHS_SHOWN else ""
            lines.append(f"snapshot {name} cannot restore {', '.join(paths[:PATHS_SHOWN])}{more}")
        self.show(verdict._asdict(), lines + [f"key {key} is lost" for key in verdict.keys])
        if verdict.problems:
            raise FerruleError(*verdict.problems)

    def run_remove(self, store: Store) -> None:
        store.remove(*self.options.names)
        self.show({"removed": self.options.names}, [])

    def run_gc(self, store: Store) -> None:
        limit = self.options.max_size
        done = store.collect(max_size=limit, max_age=self.options.max_age, progress=self.progress)
        if limit is not None and done.size_after > limit:
            self.warnings.append(f"the store is still larger than {readable(limit)}: the newest snapshot is kept")
        lines = [f"removed {name}" for name in done.removed]
        lines += [f"removed {done.removed_keys} keys"] * bool(done.removed_keys)
        self.show(done._asdict(), [*lines, f"{readable(done.size_before)} before, {readable(done.size_after)} after"])


def main(arguments: list[str]) -> NoReturn:
    parser = make_parser()
    defaults = {"dir": os.environ.get("FERRULE_STORE"), "json": False, "threads": None, "progress": sys.stderr.isatty()}
    options = parser.parse_args(arguments, argparse.Namespace(**defaults, remote=None, endpoint=None))
    if not options.dir:
        parser.error("give the store's folder with --dir, or in FERRULE_STORE")
    if not options.remote and (options.command in ("push", "pull") or options.endpoint):
        parser.error("give the bucket with --remote s3://BUCKET/PREFIX")
    if options.command == "serve" and options.read_only and (options.max_size, options.max_age) != (None, None):
        parser.error("only the server that writes can evict, so --read-only takes no --max-size or --max-age")
    reporter = Reporter("ferrule store")
    reporter.run_and_exit(Command(options, reporter).run)
