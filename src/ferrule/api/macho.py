"""Linking for macOS, iOS, tvOS and watchOS."""

from __future__ import annotations

import os

from ferrule.api import Result, StrPath, attempt, thread_count, words
from ferrule.core.arguments import expand_response_files, split_gnu, wants_relinking
from ferrule.core.errors import Diagnostics
from ferrule.linkers.macho import link as linker
from ferrule.linkers.macho.flags import FlagReader
from ferrule.linkers.macho.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

__all__ = ["link"]

DYLD_PREFIXES = ("@rpath", "@loader_path", "@executable_path")


def link(
    arguments: Iterable[StrPath],
    *,
    output: StrPath | None = None,
    architectures: Iterable[str] = (),
    platform: tuple[str, str, str] | None = None,
    dylib: bool = False,
    library_paths: Iterable[StrPath] = (),
    entry: str | None = None,
    strip_unused: bool | None = None,
    threads: int | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Result:
    """Link as `ld64.ferrule` does. The arguments are its inputs and flags, and a keyword wins over its flag.

    The platform is its name, its oldest version and the SDK's version, as in `("macos", "13.0", "14.0")`.
    """
    flags = [word for name in words(architectures) for word in ("-arch", name)]
    flags += [word for path in words(library_paths) for word in ("-L", path)]
    flags += [] if output is None else ["-o", os.fspath(output)]
    flags += [] if platform is None else ["-platform_version", *words(platform)]
    flags += ["-dylib"] if dylib else []
    flags += [] if entry is None else ["-e", entry]
    options = read_flags(expand(words(arguments)) + flags, environment)
    options.dead_strip = options.dead_strip if strip_unused is None else strip_unused
    options.threads = thread_count(threads, options.threads)
    notes: list[str] = []
    return Result(attempt(lambda diagnostics: run(options, diagnostics, notes))[1], notes)


def expand(arguments: list[str]) -> list[str]:
    """dyld's path prefixes look like response files, so they hide behind a character that no argument can have."""

    def hide(words: list[str]) -> list[str]:
        return ["\0" + each if each.partition("/")[0] in DYLD_PREFIXES else each for each in words]

    return [
        each.removeprefix("\0") for each in expand_response_files(hide(arguments), lambda text: hide(split_gnu(text)))
    ]


def read_flags(arguments: list[str], environment: Mapping[str, str]) -> Options:
    """The arguments have been expanded."""
    options = Options()
    options.records_times = environment.get("ZERO_AR_DATE") == "0"
    options.traces_search = "RC_TRACE_DYLIB_SEARCHING" in environment
    options.needs_exact_subtype = "LD_DYLIB_CPU_SUBTYPES_MUST_MATCH" in environment
    FlagReader(options).read([each for each in arguments if each != "-v"])
    options.relinks = wants_relinking(options.incremental, environment)
    return options


def run(options: Options, diagnostics: Diagnostics, notes: list[str]) -> linker.LinkResult:
    """Where `link` and the command meet."""
    return linker.link(options, diagnostics, notes)
