"""Running a command in this process, on one changed file, and judging what it did."""

import importlib
import io
import os
import re
import shutil
import sys
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

from ferrule.core.host import OWN_DESCRIPTORS

PROGRAMS = {
    "ferrule": "ferrule.cli.main",
    "ferrule-ir-link": "ferrule.cli.ir_link",
    "ferrule-link": "ferrule.cli.link",
    "ferrule-lib": "ferrule.cli.lib",
    "ferrule-profdata": "ferrule.cli.profdata",
    "ld.ferrule": "ferrule.cli.mingw",
    "ld64.ferrule": "ferrule.cli.ld64",
}
# These reach the store's parsers without its checksums, which would stop nearly every change.
INNER_PROGRAMS = {
    "split": "tests.fuzz.store_parsers",
    "join": "tests.fuzz.store_parsers",
    "entry": "tests.fuzz.cache_entries",
}
# A changed input may be sound by itself and yet not fit the rest. Then no one file is at fault.
ABOUT_THE_WHOLE = re.compile(
    "undefined symbol|duplicate symbol|entry point|subsystem must be|no input|cannot open|cannot find|cannot write"
    "|not found|could not|no profile"
)
HARMLESS = (os.devnull, OWN_DESCRIPTORS)
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
PATHS_CHANGED = {"os.rename": 2, "os.mkdir": 1, "os.remove": 1, "os.rmdir": 1}  # how many of an event's arguments


class Case(NamedTuple):
    seed: str  # a folder
    call: list[str]
    file: str  # the one to change


class Fault(NamedTuple):
    kind: str  # the same for all inputs that meet one fault
    details: str


class Exit(BaseException):
    pass


class LeftFerrule(BaseException):
    """The input is about to go to LLVM, whose parsers are not under test."""


class Sandbox:
    """A changed input may name any path. While a command runs, it can write only in this folder, and open no device."""

    def __init__(self, folder, *, allows_children):
        self.folder = os.path.realpath(folder)
        self.allows_children = allows_children
        self.is_running = False
        self.opened = []
        self.copies = set()
        self.output = open(os.devnull, "w", errors="surrogateescape")  # noqa: SIM115
        Path(self.folder, "tmp").mkdir(parents=True, exist_ok=True)
        os.environ.update(TMPDIR=f"{self.folder}/tmp", XDG_CACHE_HOME=f"{self.folder}/tmp")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        sys.addaudithook(self.audit)

    def audit(self, event, details):
        if not self.is_running:
            return
        if event == "open" and not isinstance(details[0], int):
            self.opened.append(details[0])
            self.check(details[0], details[2] & WRITING)
        elif event in PATHS_CHANGED:
            for path in details[: PATHS_CHANGED[event]]:
                self.check(path, True)
        elif event.startswith("socket.") or (event in ("subprocess.Popen", "os.fork") and not self.allows_children):
            raise LeftFerrule

    def check(self, path, writes):
        path = os.path.abspath(os.fsdecode(path))
        is_inside = f"{path}/".startswith(f"{self.folder}/")
        if not is_inside and path not in HARMLESS and (writes or path.startswith(("/dev/", "/proc/"))):
            raise PermissionError(13, "outside the fuzzer's folder", path)

    @contextmanager
    def holding(self, case, data):
        """Work in a copy of the seed's files, with other bytes in one of them."""
        copy = Path(self.folder, Path(case.seed).name)
        if case.seed not in self.copies or case.call[0] == "ferrule":  # the store changes its own inputs
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(Path(case.seed, "files"), copy, symlinks=True)
            self.copies.add(case.seed)
        os.chdir(copy)
        if data is not None:
            overwrite(case.file, data)
        try:
            yield
        finally:
            if data is not None:
                with suppress(FileNotFoundError):
                    overwrite(case.file, Path(case.seed, "files", case.file).read_bytes())

    def run(self, call):
        """Return the exit status and the messages."""
        main = importlib.import_module((PROGRAMS | INNER_PROGRAMS)[call[0]]).main
        messages = io.StringIO()
        self.opened.clear()
        with leaving_by_exception(), redirect_stderr(messages), redirect_stdout(self.output):
            sys.argv, self.is_running = list(call), True
            try:
                status = main()
            except (Exit, SystemExit) as end:
                status = end.args[0]
            except LeftFerrule:
                status = None
            finally:
                self.is_running = False
        return status, messages.getvalue()

    def fault_of(self, case):
        try:
            status, messages = self.run(case.call)
        except Exception as error:
            last = [frame for frame in traceback.extract_tb(error.__traceback__) if "/core/" not in frame.filename][-1]
            return Fault(
                f"{type(error).__name__} in {last.filename.rpartition('ferrule/')[2]}:{last.name}",
                traceback.format_exc(),
            )
        errors = messages[messages.find("error: ") :]
        if "out of memory" in errors:
            return Fault(f"out of memory in {case.call[0]}", messages)
        if status and not names_the_file(case, errors):
            cause = re.sub(r"'.*'|0x\w+|\d+|\S*[^a-z:,\s]\S*", "_", errors.partition("\n")[0].removeprefix("error: "))
            return Fault(f"no file named by {case.call[0]}: {cause[:50]}", messages)
        return None


def names_the_file(case, errors):
    is_command_line = f"@{case.file}" in case.call or case.file.endswith(".rsp")  # whose words count as the user's own
    return is_command_line or Path(case.file).name in errors or ABOUT_THE_WHOLE.search(errors)


def overwrite(path, data):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT), "wb") as file:  # emptying it first would make ext4 flush it
        file.write(data)
        file.truncate()


@contextmanager
def leaving_by_exception():
    """Commands end with `os._exit`. So do their children, which really must."""
    process, really = os.getpid(), os._exit

    def leave(status):
        if os.getpid() != process:
            really(status)
        raise Exit(status)

    os._exit = leave
    try:
        yield
    finally:
        os._exit = really
