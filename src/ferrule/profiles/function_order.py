"""The order in which a linker should place functions, so that a run touches few pages."""

from __future__ import annotations

from ferrule.formats.profile.contents import Trace
from ferrule.formats.profile.profile import Profile
from ferrule.profiles.load import load
from ferrule.profiles.selection import all_rows, largest_count, without_idle_names


def hot_functions(path: str) -> list[bytes]:
    """Return the symbols of the functions that ran, in the order in which to place them.

    They have no Mach-O underscore. A function that was inlined everywhere is listed too, though it has no symbol.
    """
    profile, contents = load(path)
    traced = [profile.functions.symbols.name(function) for function in startup_order(contents.traces)]
    return list(dict.fromkeys(symbol_of(name) for name in [*traced, *hottest_first(profile)] if name))


def symbol_of(name: bytes) -> bytes:
    """A local function's name starts with its file: `file;name`, or from older compilers and front ends `file:name`."""
    if b";" in name:
        return name.rpartition(b";")[2]
    if name.endswith(b"]") and (bracket := max(name.rfind(b"-["), name.rfind(b"+["))) >= 0:
        return name[bracket:]  # an Objective-C method has colons of its own
    return name.rpartition(b":")[2]


def hottest_first(profile: Profile) -> list[bytes]:
    rows = without_idle_names(profile, all_rows(profile)).to_list()
    return [name for _, name in sorted((-largest_count(profile, row), profile.functions.name(row)) for row in rows)]


def startup_order(traces: list[Trace]) -> list[int]:
    """Order name hashes by their mean place in the traces, where a trace that lacks a function has it last.

    So what every run needs early comes first, and what only some runs need stays together behind it.
    """
    last = max((len(trace.functions) for trace in traces), default=0)
    earliness: dict[int, int] = {}
    for trace in traces:
        for place, function in enumerate(dict.fromkeys(trace.functions)):
            earliness[function] = earliness.get(function, 0) + trace.weight * (last - place)
    return sorted(earliness, key=earliness.__getitem__, reverse=True)
