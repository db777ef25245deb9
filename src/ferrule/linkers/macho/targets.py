"""Checking that an input is for the link's processor and platform."""

from __future__ import annotations

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.formats.macho.constants import (
    CPU_SUBTYPE_ARM64E,
    CPU_SUBTYPE_X86_64_ALL,
    CPU_TYPE_ARM64,
    CPU_TYPE_X86_64,
    MH_OBJECT,
)
from ferrule.formats.macho.fat import is_fat, read_slices
from ferrule.formats.macho.header import Header
from ferrule.formats.macho.platforms import SIMULATED, platform_name, version_text
from ferrule.linkers.macho.defaults import NAMES_BY_CPU
from ferrule.linkers.macho.state import Link


def check_platform(link: Link, name: object, platforms: dict[int, int]) -> None:
    options = link.options
    if not platforms or not options.platform:
        return
    wanted = SIMULATED.get(options.platform, options.platform)
    versions = [version for platform, version in platforms.items() if SIMULATED.get(platform, platform) == wanted]
    if not versions:
        has = "/".join(map(platform_name, platforms))
        link.diagnostics.errors.append(f"{name} is for {has}, but the target is {platform_name(options.platform)}")
    elif versions[0] > options.oldest_version:
        own, target = version_text(versions[0]), version_text(options.oldest_version)
        link.warn(f"{name} has version {own}, which is newer than the target's minimum of {target}")


def is_for_target(link: Link, source: Source, header: Header) -> bool:
    if (
        header.cpu == CPU_TYPE_ARM64 == link.architecture.cpu
        and header.subtype == CPU_SUBTYPE_ARM64E
        and header.file_type == MH_OBJECT
    ):
        raise FerruleError(f"{source} is for arm64e, which is not supported")
    if header.cpu != link.architecture.cpu:
        own = NAMES_BY_CPU.get(header.cpu, f"CPU type {header.cpu:#x}")
        message = f"{source} is for {own}, but the target is {link.architecture.name}"
        if len(link.options.architectures) == 1 or own not in link.options.architectures:
            link.diagnostics.report(message, tolerated=not link.options.architecture_errors_fatal)
    return header.cpu == link.architecture.cpu


def slice_of(link: Link, source: Source) -> Source | None:
    """Return the part of a file that is for the target. That is all of one that is not universal."""
    if not is_fat(source.data):
        return source
    with source:
        slices = read_slices(source.data)
    cpu, subtype = link.architecture.cpu, link.architecture.subtype
    general = CPU_SUBTYPE_X86_64_ALL if cpu == CPU_TYPE_X86_64 else subtype
    if (data := slices.get((cpu, subtype), slices.get((cpu, general)))) is None:
        message = f"{source}: the universal file has no slice for {link.architecture.name}"
        link.diagnostics.report(message, tolerated=not link.options.architecture_errors_fatal)
        return None
    return Source(data, source.path, source.member)
