"""ferrule-lib: static and import libraries, with the flags of lib.exe and llvm-lib."""

from __future__ import annotations

import os
import sys

from ferrule import __version__
from ferrule.cli.report import Reporter
from ferrule.core.arguments import expand_response_files, split_windows
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import InputFiles
from ferrule.linkers.pe import librarian
from ferrule.linkers.pe.flags import FlagReader, split_flag
from ferrule.linkers.pe.options import Options

HELP = """\
usage: ferrule-lib [flags] objects and libraries...

Makes a static library, or an import library from a .def file. It takes the flags of lib.exe.

  /OUT:FILE        the output                  /DEF:FILE       make an import library
  /MACHINE:NAME    X64, X86 or ARM64           /NAME:DLL       the DLL that it imports from
  /LIBPATH:FOLDER  where to find inputs        /EXPORT:NAME    add an export to it
  /LIST            print the members' names    /REMOVE:MEMBER  leave a member out
  /EXTRACT:MEMBER  write one member to /OUT"""
LINKERS_FLAGS = "brepro def errorreport export ignore libpath ltcg machine nodefaultlib nologo out subsystem wx".split()
OWN_FLAGS = "extract list llvmlibempty llvmlibindex llvmlibthin name remove verbose".split()


def run(arguments: list[str], reporter: Reporter) -> None:
    arguments = expand_response_files(arguments, split_windows)
    if not arguments or any(word == "--help" or split_flag(word)[0] in ("?", "help") for word in arguments):
        print(HELP)
    elif "--version" in arguments:
        print(f"Ferrule {__version__}")
    else:
        act(*parse(arguments), reporter)


def parse(arguments: list[str]) -> tuple[Options, dict[str, list[str]]]:
    reader = FlagReader(Options())
    own: dict[str, list[str]] = {}
    for argument in filter(None, arguments):
        name, value = split_flag(argument)
        if name in OWN_FLAGS:
            own.setdefault(name, []).append(value or "")
        elif name in LINKERS_FLAGS:
            reader.apply(argument)
        else:
            try:
                reader.add_input(argument)
            except ValueError as error:
                raise FerruleError(f"{argument}: unknown flag") from error
    reader.options.system_library_paths += filter(None, os.environ.get("LIB", "").split(";"))
    reader.options.import_name = own.get("name", [""])[-1] or None
    return reader.options, own


def act(options: Options, own: dict[str, list[str]], reporter: Reporter) -> None:
    files = InputFiles()
    if options.definition_file or options.exports:
        output = options.output or os.path.splitext(options.definition_file or "")[0] + ".lib"
        librarian.write_file(output, librarian.import_library(options, reporter.diagnostics), files)
        return
    if not options.inputs and not ("llvmlibempty" in own and options.output):
        raise FerruleError("no input files")
    members = librarian.read_members(options, files)
    names = [librarian.member_name(member) for member in members]
    for name in (*own.get("remove", ()), *own.get("extract", ())):
        if name not in names:
            raise FerruleError(f"there is no member {name}")
    if "list" in own:
        print(*names, sep="\n")
    elif "extract" in own:
        name = own["extract"][-1]
        output = options.output or os.path.basename(name.replace("\\", "/"))
        librarian.write_file(output, members[names.index(name)].data, files)
    else:
        kept = [member for member, name in zip(members, names, strict=True) if name not in own.get("remove", ())]
        output = options.output or os.path.splitext(options.inputs[0].path)[0] + ".lib"
        form = {"indexed": own.get("llvmlibindex", [""])[-1].lower() != "no", "thin": "llvmlibthin" in own}
        librarian.write_file(output, librarian.static_library(kept, options.machine, output, **form), files)


def main() -> None:
    reporter = Reporter("ferrule-lib")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
