"""Apple's platforms and version numbers. A version X.Y.Z is packed as 0xXXXXYYZZ."""

from __future__ import annotations

from ferrule.formats.macho.constants import (
    LC_VERSION_MIN_IPHONEOS,
    LC_VERSION_MIN_MACOSX,
    LC_VERSION_MIN_TVOS,
    LC_VERSION_MIN_WATCHOS,
    PLATFORM_BRIDGEOS,
    PLATFORM_DRIVERKIT,
    PLATFORM_IOS,
    PLATFORM_IOSSIMULATOR,
    PLATFORM_MACCATALYST,
    PLATFORM_MACOS,
    PLATFORM_TVOS,
    PLATFORM_TVOSSIMULATOR,
    PLATFORM_WATCHOS,
    PLATFORM_WATCHOSSIMULATOR,
    PLATFORM_XROS,
    PLATFORM_XROS_SIMULATOR,
)

PLATFORMS = {
    "macos": PLATFORM_MACOS,
    "ios": PLATFORM_IOS,
    "tvos": PLATFORM_TVOS,
    "watchos": PLATFORM_WATCHOS,
    "bridgeos": PLATFORM_BRIDGEOS,
    "mac-catalyst": PLATFORM_MACCATALYST,
    "ios-simulator": PLATFORM_IOSSIMULATOR,
    "tvos-simulator": PLATFORM_TVOSSIMULATOR,
    "watchos-simulator": PLATFORM_WATCHOSSIMULATOR,
    "driverkit": PLATFORM_DRIVERKIT,
    "xros": PLATFORM_XROS,
    "xros-simulator": PLATFORM_XROS_SIMULATOR,
}
OTHER_SPELLINGS = {
    "macosx": PLATFORM_MACOS,
    "maccatalyst": PLATFORM_MACCATALYST,
    "iosmac": PLATFORM_MACCATALYST,
    "visionos": PLATFORM_XROS,
    "visionos-simulator": PLATFORM_XROS_SIMULATOR,
}
SIMULATED = {
    PLATFORM_IOSSIMULATOR: PLATFORM_IOS,
    PLATFORM_TVOSSIMULATOR: PLATFORM_TVOS,
    PLATFORM_WATCHOSSIMULATOR: PLATFORM_WATCHOS,
    PLATFORM_XROS_SIMULATOR: PLATFORM_XROS,
}
VERSION_MIN_COMMANDS = {
    PLATFORM_MACOS: LC_VERSION_MIN_MACOSX,
    PLATFORM_IOS: LC_VERSION_MIN_IPHONEOS,
    PLATFORM_TVOS: LC_VERSION_MIN_TVOS,
    PLATFORM_WATCHOS: LC_VERSION_MIN_WATCHOS,
}
VERSION_LIMITS = (0xFFFF, 0xFF, 0xFF)


def find_platform(name: str) -> int:
    """Take a name or a number. Return 0 for one that is not known."""
    if name.isdecimal():
        return int(name) if int(name) in PLATFORMS.values() else 0
    name = name.lower().replace(" ", "-")
    return PLATFORMS.get(name) or OTHER_SPELLINGS.get(name, 0)


def platform_name(platform: int) -> str:
    return next((name for name, known in PLATFORMS.items() if known == platform), f"platform {platform}")


def packed_version(major: int, minor: int = 0, patch: int = 0) -> int:
    return major << 16 | minor << 8 | patch


def parse_version(text: str, what: str = "version") -> int:
    parts = text.split(".")
    if len(parts) > len(VERSION_LIMITS) or not all(
        piece.isdecimal() and int(piece) <= limit for piece, limit in zip(parts, VERSION_LIMITS, strict=False)
    ):
        raise ValueError(f"malformed {what}: {text}")
    return packed_version(*map(int, parts))


def version_text(version: int) -> str:
    return f"{version >> 16}.{version >> 8 & 0xFF}.{version & 0xFF}".removesuffix(".0")
