"""Linking for Windows, and making its libraries."""

from __future__ import annotations

import os

from ferrule.api import Result, StrPath, attempt, thread_count, words
from ferrule.core.arguments import expand_response_files, split_gnu, split_windows
from ferrule.core.errors import Diagnostics
from ferrule.core.inputs import InputFiles
from ferrule.linkers.pe import link as linker
from ferrule.linkers.pe.command_line import expand_link_arguments, read_link_flags
from ferrule.linkers.pe.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

__all__ = ["link", "link_mingw", "make_library"]


def link(
    arguments: Iterable[StrPath],
    *,
    output: StrPath | None = None,
    dll: bool = False,
    pdb: StrPath | None = None,
    library_paths: Iterable[StrPath] = (),
    entry: str | None = None,
    exports: Iterable[str] = (),
    strip_unused: bool | None = None,
    threads: int | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Result:
    """Link as `ferrule-link` does. The arguments are its inputs and flags, and a keyword wins over its flag."""
    flags = [f"/libpath:{path}" for path in words(library_paths)] + [f"/export:{name}" for name in words(exports)]
    flags += [] if output is None else [f"/out:{os.fspath(output)}"]
    flags += ["/dll"] if dll else []
    flags += [] if pdb is None else ["/debug", f"/pdb:{os.fspath(pdb)}"]
    flags += [] if entry is None else [f"/entry:{entry}"]
    flags += [] if strip_unused is None else ["/opt:ref" if strip_unused else "/opt:noref"]
    command = read_link_flags(expand_link_arguments(words(arguments), environment) + flags, environment)
    return link_with(command.options, threads)


def link_mingw(
    arguments: Iterable[StrPath],
    *,
    output: StrPath | None = None,
    dll: bool = False,
    pdb: StrPath | None = None,
    library_paths: Iterable[StrPath] = (),
    entry: str | None = None,
    strip_unused: bool | None = None,
    threads: int | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Result:
    """Link as `ld.ferrule` does. The arguments are its inputs and flags, and a keyword wins over its flag."""
    from ferrule.linkers.pe.mingw_flags import read_mingw_flags

    flags = [f"--library-path={path}" for path in words(library_paths)]
    flags += [] if output is None else [f"--output={os.fspath(output)}"]
    flags += ["--shared"] if dll else []
    flags += [] if pdb is None else [f"--pdb={os.fspath(pdb)}"]
    flags += [] if entry is None else [f"--entry={entry}"]
    flags += [] if strip_unused is None else ["--gc-sections" if strip_unused else "--no-gc-sections"]
    command = read_mingw_flags(expand_response_files(words(arguments), split_gnu) + flags, environment)
    return link_with(command.options, threads)


def make_library(
    arguments: Iterable[StrPath], *, output: StrPath | None = None, environment: Mapping[str, str] = os.environ
) -> Result:
    """Make a static or import library as `ferrule-lib` does. The arguments are its inputs and flags."""
    flags = expand_response_files(words(arguments), split_windows)
    flags += [] if output is None else [f"/out:{os.fspath(output)}"]
    lines, diagnostics = attempt(lambda diagnostics: run_librarian(flags, environment, diagnostics))
    return Result(diagnostics, lines)


def link_with(options: Options, threads: int | None) -> Result:
    options.threads = thread_count(threads, options.threads)
    return Result(attempt(lambda diagnostics: run(options, diagnostics))[1])


def run(options: Options, diagnostics: Diagnostics) -> linker.LinkResult | None:
    """Where the functions above and the commands meet. A .def file alone asks for just its import library."""
    if options.inputs or not options.definition_file:
        return linker.link(options, diagnostics)
    from ferrule.linkers.pe import librarian

    stem = os.path.splitext(options.output or os.path.basename(options.definition_file))[0]
    library = librarian.import_library(options, diagnostics)
    librarian.write_file(options.import_library or f"{stem}.lib", library, InputFiles())
    return None


def run_librarian(arguments: list[str], environment: Mapping[str, str], diagnostics: Diagnostics) -> list[str]:
    from ferrule.linkers.pe.library_command import act, read_library_flags

    return act(*read_library_flags(arguments, environment), diagnostics)
