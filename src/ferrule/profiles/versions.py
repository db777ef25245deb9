"""Which indexed version to write. A compiler reads its own version and all older ones."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.formats.profile.constants import IPVK_VTABLE_TARGET
from ferrule.formats.profile.contents import INDEXED, RAW, Contents
from ferrule.formats.profile.indexed import (
    NEWEST_VERSION,
    WITH_BITMAPS,
    WITH_MASKED_FRONT_END_HASH,
    WITH_TRACES,
    WITH_VTABLES,
)
from ferrule.formats.profile.profile import Profile

OLDEST_WRITTEN = 7
UNTOLD = NEWEST_VERSION + 1  # for an input whose compiler reads version 12, and perhaps 13
WITH_THIRD_FRONT_END_HASH = 6
WITH_SECOND_FRONT_END_HASH = 5

# In each table, a row holds until the next.
INDEXED_VERSION_OF_LLVM = {12: 7, 15: 8, 16: 9, 17: 10, 18: 11, 19: 12, 22: 13}
LLVM_OF_RUST_MINOR = {52: 12, 56: 13, 60: 14, 65: 15, 70: 16, 73: 17, 78: 18, 82: 19, 87: 20, 91: 21, 95: 22}

# What the oldest compiler that writes a raw version reads.
# Raw version 10 spans a new front-end hash, so it cannot tell.
INDEXED_VERSION_OF_RAW = {8: 7, 9: 11, 11: 13}


def row_for(table: dict[int, int], key: int) -> int | None:
    return next((value for start, value in reversed(table.items()) if key >= start), None)


def version_for(compiler: str) -> int:
    """Return the version for a name such as `clang-19` or `rustc-1.95`."""
    name, _, release = compiler.lower().partition("-")
    numbers = release.split(".")
    llvm = None
    if all(number.isascii() and number.isdigit() and len(number) < 10 for number in numbers):
        if name in ("clang", "llvm"):
            llvm = int(numbers[0])
        elif name == "rustc" and numbers[0] == "1" and len(numbers) > 1:
            llvm = row_for(LLVM_OF_RUST_MINOR, int(numbers[1]))
    if version := row_for(INDEXED_VERSION_OF_LLVM, llvm or 0):
        return version
    raise FerruleError(f"--for {compiler}: expected clang-N from clang-12 on, or rustc-1.N from rustc-1.52 on")


def version_told_by(contents: Contents) -> int | None:
    """Return a version that the compiler behind an input is known to read."""
    if contents.form == RAW:
        return INDEXED_VERSION_OF_RAW.get(contents.version, UNTOLD)
    return contents.version if contents.form == INDEXED else None


def versions_needed(profile: Profile, about: Contents) -> dict[str, int]:
    """Return the measurements that old versions cannot hold, each with the first version that can."""
    features = [
        ("temporal traces", WITH_TRACES, bool(about.traces)),
        ("MC/DC bitmaps", WITH_BITMAPS, len(profile.bitmaps) > 0),
        ("vtable profiles", WITH_VTABLES, profile.has_sites(IPVK_VTABLE_TARGET)),
    ]
    return {name: version for name, version, is_present in features if is_present}


def front_end_hash(version: int) -> int:
    """Number the ways in which clang hashes a function. It picks one by the version of the profile that it reads."""
    changes = (WITH_SECOND_FRONT_END_HASH, WITH_THIRD_FRONT_END_HASH, WITH_MASKED_FRONT_END_HASH)
    return sum(version >= change for change in changes)


def choose_version(asked: int | None, told: dict[int, str], profile: Profile, about: Contents) -> tuple[int, list[str]]:
    """`told` has an input for each version that inputs told. Return the version, and warnings about what it costs."""
    needed = versions_needed(profile, about)
    version = asked or max(OLDEST_WRITTEN, min([*told, NEWEST_VERSION]), *needed.values())
    warnings = [
        f"indexed version {version} cannot hold {name}, which need {first}; they are left out"
        for name, first in needed.items()
        if first > version
    ]
    warnings += [
        f"{path}: its front-end function hashes are those of indexed version {theirs}; "
        f"in version {version}, clang will take some of its functions for out of date"
        for theirs, path in told.items()
        if not about.is_ir and theirs != UNTOLD and front_end_hash(theirs) != front_end_hash(version)
    ]
    if not about.is_ir and not asked and UNTOLD in told and version < WITH_VTABLES:
        warnings.append(
            f"{told[UNTOLD]}: older inputs make the result indexed version {version}; if clang 22 made this file, "
            "it will take some of its functions for out of date. Choose the compiler with --for"
        )
    return version, warnings
