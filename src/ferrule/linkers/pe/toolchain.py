"""The folders of libraries that come with Visual C++, the Windows SDK and clang.

/WINSYSROOT names a copy of the first two, laid out as the installer or xwin does it:

    VC/Tools/MSVC/14.38.33130/lib/x64
    Windows Kits/10/Lib/10.0.22621.0/um/x64
"""

from __future__ import annotations

import os
import shutil

from ferrule.core.errors import FerruleError
from ferrule.formats.coff.constants import MACHINE_NAMES
from ferrule.formats.coff.symbol_names import machine_of
from ferrule.linkers.pe.members import as_native
from ferrule.linkers.pe.search import FileSearch
from ferrule.linkers.pe.state import Link

DIA_FOLDERS = {"x64": ["amd64"], "x86": [], "arm64": ["arm64"]}


def microsofts_folders(link: Link, search: FileSearch) -> list[str]:
    settings, machine = link.options.toolchain, MACHINE_NAMES[first_machine(link, search)]

    def version_in(parts: list[str], setting: str) -> list[str]:
        return [*parts, settings.get(setting) or highest_version(search.listing(os.path.join(*parts)))]

    root, folders = settings.get("winsysroot"), []
    if dia := settings.get("diasdkdir") or (root and os.path.join(root, "DIA SDK")):
        folders.append([dia, "lib", *DIA_FOLDERS[machine]])
    if "vctoolsdir" in settings or root:
        tools = [settings["vctoolsdir"]] if "vctoolsdir" in settings else []
        tools = tools or version_in([root or "", "VC", "Tools", "MSVC"], "vctoolsversion")
        folders += [[*tools, "lib", machine], [*tools, "atlmfc", "lib", machine]]
    if kits := settings.get("winsdkdir") or (root and os.path.join(root, "Windows Kits", "10")):
        sdk = version_in([kits, "Lib"], "winsdkversion")
        folders += [[*sdk, "ucrt", machine], [*sdk, "um", machine]]
    return [os.path.join(*parts) for parts in folders]


def highest_version(names: dict[str, str]) -> str:
    versions = [name for name in names if all(part.isdecimal() for part in name.split("."))]
    return max(versions, key=lambda name: [int(part) for part in name.split(".")], default="")


def first_machine(link: Link, search: FileSearch) -> int:
    for file in link.options.inputs:
        if link.machine_origin:
            break
        if not (path := search.find_input(file.path)):
            raise FerruleError(
                f"cannot find {file.path}; to seek it in Microsoft's folders, give /MACHINE or name an object first"
            )
        source = as_native(link.files.open(path))
        link.use_machine(machine_of(link.arena, source), source)
    return link.architecture.machine


def clangs_folders() -> list[str]:
    """Objects compiled for profiling or a sanitiser ask for clang's runtime libraries by name alone."""
    if not (clang := shutil.which("clang-cl") or shutil.which("clang")):
        return []
    libraries = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(clang))), "lib")
    versions = os.path.join(libraries, "clang")
    own = os.path.join(versions, highest_version(FileSearch([]).listing(versions)), "lib")
    return [os.path.join(own, "windows"), own, libraries]
