"""ferrule-lib: static and import libraries, with the flags of lib.exe and llvm-lib."""

from __future__ import annotations

import os
import sys

from ferrule import __version__
from ferrule.api import windows
from ferrule.cli.report import Reporter
from ferrule.core.arguments import expand_response_files, split_windows
from ferrule.linkers.pe.flags import split_flag

HELP = """\
usage: ferrule-lib [flags] objects and libraries...

Makes a static library, or an import library from a .def file. It takes the flags of lib.exe.

  /OUT:FILE        the output                  /DEF:FILE       make an import library
  /MACHINE:NAME    X64, X86 or ARM64           /NAME:DLL       the DLL that it imports from
  /LIBPATH:FOLDER  where to find inputs        /EXPORT:NAME    add an export to it
  /LIST            print the members' names    /REMOVE:MEMBER  leave a member out
  /EXTRACT:MEMBER  write one member to /OUT"""


def run(arguments: list[str], reporter: Reporter) -> None:
    arguments = expand_response_files(arguments, split_windows)
    if not arguments or any(word == "--help" or split_flag(word)[0] in ("?", "help") for word in arguments):
        print(HELP)
    elif "--version" in arguments:
        print(f"Ferrule {__version__}")
    else:
        for line in windows.run_librarian(arguments, os.environ, reporter.diagnostics):
            print(line)


def main() -> None:
    reporter = Reporter("ferrule-lib")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
