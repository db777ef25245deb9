"""The flags of lib.exe, and what they ask of the librarian."""

from __future__ import annotations

import os

from ferrule.core.errors import Diagnostics, FerruleError
from ferrule.core.inputs import InputFiles
from ferrule.linkers.pe import librarian
from ferrule.linkers.pe.flags import FlagReader, split_flag
from ferrule.linkers.pe.options import Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

LINKERS_FLAGS = "brepro def errorreport export ignore libpath ltcg machine nodefaultlib nologo out subsystem wx".split()
OWN_FLAGS = "extract list llvmlibempty llvmlibindex llvmlibthin name remove verbose".split()


def read_library_flags(arguments: list[str], environment: Mapping[str, str]) -> tuple[Options, dict[str, list[str]]]:
    reader = FlagReader(Options())
    own: dict[str, list[str]] = {}
    for argument in filter(None, arguments):
        name, value = split_flag(argument)
        if name in OWN_FLAGS:
            own.setdefault(name, []).append(value or "")
        elif name in LINKERS_FLAGS:
            reader.apply(argument)
        else:
            try:
                reader.add_input(argument)
            except ValueError as error:
                raise FerruleError(f"{argument}: unknown flag") from error
    reader.options.system_library_paths += filter(None, environment.get("LIB", "").split(";"))
    reader.options.import_name = own.get("name", [""])[-1] or None
    return reader.options, own


def act(options: Options, own: dict[str, list[str]], diagnostics: Diagnostics) -> list[str]:
    """Return the lines that /LIST asks for."""
    files = InputFiles()
    if options.definition_file or options.exports:
        output = options.output or os.path.splitext(options.definition_file or "")[0] + ".lib"
        librarian.write_file(output, librarian.import_library(options, diagnostics), files)
        return []
    if not options.inputs and not ("llvmlibempty" in own and options.output):
        raise FerruleError("no input files")
    members = librarian.read_members(options, files)
    names = [librarian.member_name(member) for member in members]
    for name in (*own.get("remove", ()), *own.get("extract", ())):
        if name not in names:
            raise FerruleError(f"there is no member {name}")
    if "list" in own:
        return names
    if "extract" in own:
        name = own["extract"][-1]
        output = options.output or os.path.basename(name.replace("\\", "/"))
        librarian.write_file(output, members[names.index(name)].data, files)
    else:
        kept = [member for member, name in zip(members, names, strict=True) if name not in own.get("remove", ())]
        output = options.output or os.path.splitext(options.inputs[0].path)[0] + ".lib"
        form = {"indexed": own.get("llvmlibindex", [""])[-1].lower() != "no", "thin": "llvmlibthin" in own}
        librarian.write_file(output, librarian.static_library(kept, options.machine, output, **form), files)
    return []
