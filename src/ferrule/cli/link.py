"""ferrule-link: the Windows linker, with the flags of link.exe and lld-link."""

from __future__ import annotations

import os
import sys

from ferrule import __version__
from ferrule.api import windows
from ferrule.cli.report import Reporter, print_times
from ferrule.linkers.pe.command_line import LinkCommand, expand_link_arguments, has_flag, read_link_flags
from ferrule.linkers.pe.flags import split_flag
from ferrule.linkers.pe.link import LinkResult
from ferrule.linkers.pe.search import CLANGS_RUNTIME

BANNER = f"Ferrule {__version__} (compatible with LLD 22.1.8)"
HELP = """\
usage: ferrule-link [flags] objects and libraries...

Links COFF objects into a Windows executable or DLL. It takes the flags of link.exe and lld-link, which start
with / or - and ignore case. @FILE reads more arguments from a file.

  /OUT:FILE             the output                 /DLL                  make a DLL and its import library
  /LIBPATH:FOLDER       where to find libraries    /DEF:FILE             read exports from a .def file
  /DEFAULTLIB:NAME      add a library              /EXPORT:NAME          export a symbol
  /NODEFAULTLIB[:NAME]  ignore default libraries   /ENTRY:NAME           the entry point
  /WHOLEARCHIVE[:FILE]  load every member          /INCLUDE:NAME         keep a symbol
  /DEBUG, /PDB:FILE     write a PDB                /SUBSYSTEM:NAME       CONSOLE, WINDOWS and others
  /OPT:REF,ICF          strip and fold sections    /MAP[:FILE]           write a map file
  /Brepro               same inputs, same bytes    /THREADS:N            the output does not depend on it
  /INCREMENTAL          relink quickly after edits /WINSYSROOT:FOLDER    Visual C++'s and the SDK's libraries
  /TIME, /SUMMARY       print times or counts      /VERBOSE              list the files that are loaded

The manual lists them all, in docs/windows-linker.md."""
# /SUMMARY starts with these counts, under lld-link's names, for the scripts that read them.
SUMMARY = {
    "Input objects": "Input OBJ files (expanded from all cmd-line inputs)",
    "Bytes of input objects": "Size of all consumed OBJ files (non-lazy), in bytes",
    "Type servers": "PDB type server dependencies",
    "Precompiled headers": "Precomp OBJ dependencies",
    "Input type records": "Input debug type records",
    "Bytes of input type records": "Size of all input debug type records, in bytes",
    "Merged TPI records": "Merged TPI records",
    "Merged IPI records": "Merged IPI records",
    "Output PDB strings": "Output PDB strings",
    "Input global symbol records": "Global symbol records",
    "Module symbol records": "Module symbol records",
    "Public symbol records": "Public symbol records",
    "Global symbol records": "Distinct global symbol records",
}
SUMMARY_WIDTH = 80


def link_and_report(command: LinkCommand, reporter: Reporter) -> LinkResult | None:
    reporter.error_limit = command.options.error_limit
    reporter.verbose = "verbose" in command.reports
    command.options.count_type_usage = "summary" in command.reports
    result = windows.run(command.options, reporter.diagnostics)
    if result and "print-search-paths" in command.reports:
        folders = result.memory.search.folders_for(CLANGS_RUNTIME)
        print("Library search paths:", *(f"  {folder or '(cwd)'}" for folder in folders), sep="\n")
    if result and "summary" in command.reports:
        print_summary(result)
    if result and "time" in command.reports:
        print_times(result.seconds, result.total_seconds)
    return result


def print_summary(result: LinkResult) -> None:
    print("Summary".center(SUMMARY_WIDTH), "-" * SUMMARY_WIDTH, sep="\n")
    for name, count in (dict.fromkeys(SUMMARY, 0) | result.counts).items():
        print(f"{count:>20,} {SUMMARY.get(name, name)}")
    print(*result.reports, sep="\n")


def run(arguments: list[str], reporter: Reporter) -> LinkResult | None:
    if arguments[:2] == ["-flavor", "link"]:  # rustc says this to anything that it takes for lld
        arguments = arguments[2:]
    if arguments and split_flag(arguments[0]) == ("lib", None):
        from ferrule.cli import lib

        lib.run(arguments[1:], reporter)
        return None
    arguments = expand_link_arguments(arguments, os.environ)
    if has_flag(arguments, "?", "help", "-help"):
        print(HELP)
        return None
    if "--version" in arguments:
        print(BANNER)
        return None
    return link_and_report(read_link_flags(arguments, os.environ), reporter)


def main() -> None:
    reporter = Reporter("ferrule-link")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
