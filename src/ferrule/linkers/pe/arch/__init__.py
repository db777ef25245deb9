"""What differs between processors, one file for each."""

from __future__ import annotations

from ferrule.formats.coff import constants as coff
from ferrule.linkers.pe.arch.architecture import Architecture


def architecture_for(machine: int) -> Architecture | None:
    """Only the one that is needed is imported."""
    if machine == coff.IMAGE_FILE_MACHINE_AMD64:
        from ferrule.linkers.pe.arch.x86_64 import Amd64

        return Amd64()
    if machine == coff.IMAGE_FILE_MACHINE_I386:
        from ferrule.linkers.pe.arch.x86 import I386

        return I386()
    if machine == coff.IMAGE_FILE_MACHINE_ARM64:
        from ferrule.linkers.pe.arch.arm64 import Arm64

        return Arm64()
    return None
