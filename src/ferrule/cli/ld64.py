"""ld64.ferrule: the Mach-O linker, with the flags of Apple's ld and ld64.lld."""

from __future__ import annotations

import os
import sys

from ferrule import __version__
from ferrule.api import macho
from ferrule.cli.report import Reporter, print_times
from ferrule.linkers.macho.link import LinkResult

BANNER = f"Ferrule {__version__} (compatible with LLD 22.1.8)"
HELP = """\
usage: ld64.ferrule -arch ARCH -platform_version PLATFORM MIN SDK [flags] objects and libraries...

Links Mach-O objects for macOS, iOS, tvOS and watchOS. It takes the flags of Apple's ld and ld64.lld.
@FILE reads more arguments from a file. ARCH is arm64, x86_64, arm64_32 or armv7; several make a universal file.

  -o FILE                  the output                  -dylib, -bundle, -r         other kinds of output
  -lNAME, -L FOLDER        libraries                   -framework NAME, -F FOLDER  frameworks
  -syslibroot SDK          where the system's are      -force_load FILE, -ObjC     load more of an archive
  -e NAME, -u NAME         entry point; keep a symbol  -undefined dynamic_lookup   leave names to dyld
  -install_name PATH       a dylib's own path          -exported_symbols_list F    what to export
  -dead_strip, --icf=all   strip and fold              -order_file F               what to put first
  -map FILE                write a map file            -why_live NAME              say what keeps a symbol
  --threads=N              does not change the output  -print_statistics           time each pass
  -incremental             save work for the next link -cache_path_lto FOLDER      ThinLTO's cache

The manual lists them all, in docs/macho-linker.md and docs/lto.md."""


def run(arguments: list[str], reporter: Reporter) -> LinkResult | None:
    if arguments[:2] == ["-flavor", "darwin"]:  # rustc says this to anything that it takes for lld
        arguments = arguments[2:]
    arguments = macho.expand(arguments)
    if "--help" in arguments or "-help" in arguments:
        print(HELP)
        return None
    if "--version" in arguments:
        print(BANNER)
        return None
    options = macho.read_flags(arguments, os.environ)
    if "-v" in arguments:  # Meson looks for the last word
        print(f"{BANNER}\n{reporter.program}: compatible with ld64.lld", file=sys.stderr)
        if not options.inputs:
            return None
    reporter.verbose = "-v" in arguments
    reporter.error_limit = options.error_limit
    notes: list[str] = []
    try:
        result = macho.run(options, reporter.diagnostics, notes)
    finally:
        sys.stdout.buffer.write(os.fsencode("".join(f"{note}\n" for note in notes)))
    if options.prints_times:
        print_times(result.seconds, result.total_seconds)
    return result


def main() -> None:
    reporter = Reporter("ld64.ferrule")
    reporter.run_and_exit(lambda: run(sys.argv[1:], reporter))
