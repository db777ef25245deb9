"""ld.ferrule: the Windows linker, with the flags of MinGW's ld."""

from __future__ import annotations

import os
import sys

from ferrule import __version__
from ferrule.cli.link import link_and_report
from ferrule.cli.report import Reporter
from ferrule.core.arguments import expand_response_files, quote_windows, split_gnu
from ferrule.linkers.pe.link import LinkResult
from ferrule.linkers.pe.mingw_flags import read_mingw_flags
from ferrule.linkers.pe.options import Options

BANNER = f"Ferrule {__version__} (compatible with LLD 22.1.8) (compatible with GNU linkers)"
HELP = """\
usage: ld.ferrule [flags] objects, libraries and a .def file...

Links COFF objects into a Windows executable or DLL. It takes the flags of MinGW's ld. @FILE reads more
arguments from a file.

  -o FILE                the output                --shared               make a DLL
  -L FOLDER, -l NAME     find and add a library    --out-implib FILE      write its import library
  --whole-archive        load every member         --export-all-symbols   the default if nothing is exported
  -e NAME, -u NAME       entry point; keep symbol  --disable-auto-import  insist on dllimport for data
  --pdb=[FILE]           write a PDB               -S, -s                 drop DWARF; drop symbols too
  --gc-sections          strip unused sections     --icf=all|safe         fold identical sections
  -Map FILE              write a map file          --no-insert-timestamp  same inputs, same bytes
  --incremental          relink quickly            --exclude-libs ALL     export nothing from archives
  --threads=N            does not change output    --Xlink=FLAG           pass on a flag of ferrule-link

The manual lists them all, in docs/windows-linker.md."""


def as_link_arguments(options: Options) -> list[str]:
    inputs = (("/wholearchive:" if file.whole_archive else "") + file.path for file in options.inputs)
    return [*options.command_line, *(f"/libpath:{folder}" for folder in options.library_paths), *inputs]


def run(arguments: list[str], reporter: Reporter) -> LinkResult | None:
    if arguments[:2] == ["-flavor", "gnu"]:
        arguments = arguments[2:]
    arguments = expand_response_files(arguments, split_gnu)
    if "--help" in arguments:
        print(HELP)
        return None
    if "-v" in arguments or "--version" in arguments:
        print(BANNER)
        if "--version" in arguments:
            return None
    command = read_mingw_flags([argument for argument in arguments if argument != "-###"], os.environ)
    if "-###" in arguments:
        print("ferrule-link", *map(quote_windows, as_link_arguments(command.options)))
        return None
    if "-v" in arguments and not command.options.inputs:
        return None
    return link_and_report(command, reporter)


def main() -> None:
    reporter = Reporter("ld.ferrule")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
