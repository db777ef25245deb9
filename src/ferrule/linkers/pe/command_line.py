"""ferrule-link: the Windows linker, with the flags of link.exe and lld-link."""

from __future__ import annotations

import os
import sys

from ferrule import __version__
from ferrule.cli.report import Reporter, print_times
from ferrule.core.arguments import expand_response_files, split_gnu, split_windows
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import InputFiles
from ferrule.formats.coff.export_request import parse_number
from ferrule.linkers.pe.flags import FlagReader, split_flag
from ferrule.linkers.pe.link import LinkResult, link
from ferrule.linkers.pe.options import Options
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
  /TIME, /SUMMARY       print times or counts      /VERBOSE              list the files that are loaded

The manual lists them all, in docs/windows-linker.md."""
REPORTS = ("print-search-paths", "summary", "time", "verbose")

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


class LinkCommand:
    """What the two Windows commands share: flags in link.exe's form go in, and a link comes out."""

    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.options = Options()
        self.reader = FlagReader(self.options)
        self.reports: set[str] = set()

    def apply(self, argument: str) -> None:
        name = split_flag(argument)[0]
        if name in REPORTS:
            self.reports.add(name)
            return
        if argument.startswith(("--time-trace", "-time-trace")):
            flag, _, path = argument.partition("=")
            if flag.endswith("trace"):  # every pass is recorded, whatever the granularity
                self.options.time_trace = "/dev/stdout" if path == "-" else path
            return
        input_count = len(self.options.inputs)
        self.reader.apply(argument)
        # The PDB records the flags, but must not differ with those that only concern this run.
        if name != "threads" and (name == "wholearchive" or len(self.options.inputs) == input_count):
            self.options.command_line.append(argument)

    def run(self) -> LinkResult | None:
        options = self.options
        if options.definition_file and not options.inputs:
            self.write_import_library(options.definition_file)
            return None
        if options.time_stamp is None and (epoch := os.environ.get("SOURCE_DATE_EPOCH")):
            try:
                options.time_stamp = parse_number(epoch, 32, base=10)
            except ValueError as error:
                raise FerruleError(f"SOURCE_DATE_EPOCH: {error}") from error
        self.reporter.error_limit = options.error_limit
        self.reporter.verbose = "verbose" in self.reports
        options.count_type_usage = "summary" in self.reports
        options.reproduction = options.reproduction or os.environ.get("LLD_REPRODUCE")
        result = link(options, self.reporter.diagnostics)
        if "print-search-paths" in self.reports:
            folders = result.memory.search.folders_for(CLANGS_RUNTIME)
            print("Library search paths:", *(f"  {folder or '(cwd)'}" for folder in folders), sep="\n")
        if "summary" in self.reports:
            print_summary(result)
        if "time" in self.reports:
            print_times(result.seconds, result.total_seconds)
        return result

    def write_import_library(self, definition_file: str) -> None:
        from ferrule.linkers.pe import librarian

        options = self.options
        path = (
            options.import_library or os.path.splitext(options.output or os.path.basename(definition_file))[0] + ".lib"
        )
        librarian.write_file(path, librarian.import_library(options, self.reporter.diagnostics), InputFiles())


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
    split = split_gnu if "--rsp-quoting=posix" in arguments else split_windows
    if not any(split_flag(word)[0] == "lldignoreenv" for word in arguments):
        arguments = [
            *split_windows(os.environ.get("LINK", "")),
            *arguments,
            *split_windows(os.environ.get("_LINK_", "")),
        ]
    arguments = [
        word for word in expand_response_files(arguments, split) if word and not word.startswith("--rsp-quoting=")
    ]
    if any(word == "--help" or split_flag(word)[0] in ("?", "help") for word in arguments):
        print(HELP)
        return None
    if "--version" in arguments:
        print(BANNER)
        return None
    command = LinkCommand(reporter)
    for argument in arguments:
        command.apply(argument[1:] if argument.startswith("--") and "color-diagnostics" in argument else argument)
    if not command.options.mingw and not any(split_flag(word)[0] == "lldignoreenv" for word in arguments):
        command.options.system_library_paths += filter(None, os.environ.get("LIB", "").split(";"))
    return command.run()


def main() -> None:
    reporter = Reporter("ferrule-link")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
