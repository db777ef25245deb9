"""/REPRODUCE: packing up a link, so that `ferrule-link @response.txt` repeats it on another machine."""

from __future__ import annotations

import os

from ferrule.core.arguments import quote_windows
from ferrule.core.inputs import Source
from ferrule.core.reproduction import relocated, write_reproduction
from ferrule.linkers.pe.flag_tables import TOOLCHAIN
from ferrule.linkers.pe.flags import split_flag
from ferrule.linkers.pe.options import Input
from ferrule.linkers.pe.state import Link

READS_A_FILE = """
    call-graph-ordering-file def manifestinput natvis order pdbstream profile-order sectionlayout sourcelink stub
""".split()
WRITES_A_FILE = """
    implib linkreprofullpathrsp lldmap manifestfile map out output-def pdb pdbstripped print-symbol-order
""".split()
LEFT_OUT = ("end-lib", "libpath", "linkrepro", "reproduce", "start-lib", "vfsoverlay", *TOOLCHAIN)


def reproduce(link: Link, archive: str) -> None:
    options = link.options
    named = sorted(filter(None, map(file_read_by, options.command_line)))
    placed = [(file.flags_before, word) for file in options.inputs for word in input_arguments(link, file)]
    placed += [(position, word) for position, flag in enumerate(options.command_line) for word in flag_arguments(flag)]
    arguments = [word for _, word in sorted(placed, key=lambda item: item[0])]
    arguments += [f"/libpath:{relocated(folder)}" for folder in folders_of_libraries(link)]
    response = "".join(f"{quote_windows(argument)}\n" for argument in arguments)
    inputs = [path for path in link.files.paths if path not in named]
    write_reproduction(archive, inputs + named, response, leading=len(inputs))


def folders_of_libraries(link: Link) -> list[str]:
    """Return those that were searched, and those that an overlay or another spelling led to."""
    searched = (os.path.abspath(folder) for folder in link.search.folders_for(""))
    found = (os.path.dirname(os.path.abspath(path)) for path in link.files.paths if path.lower().endswith(".lib"))
    return list(dict.fromkeys([*searched, *found]))


def file_read_by(argument: str) -> str:
    name, value = split_flag(argument)
    if name not in READS_A_FILE or not value:
        return ""
    return value.partition("=")[2] if name == "pdbstream" else value.removeprefix("@")


def flag_arguments(argument: str) -> list[str]:
    name, value = split_flag(argument)
    if path := file_read_by(argument):
        return [argument.removesuffix(path) + relocated(path)]
    if name in WRITES_A_FILE and value:
        return [argument.removesuffix(value) + os.path.basename(value)]
    return [] if name in LEFT_OUT or (name == "wholearchive" and value) else [argument]


def input_arguments(link: Link, file: Input) -> list[str]:
    path = relocated(link.search.find_input(file.path) or file.path)
    if file.lazy:
        return ["/start-lib", path, "/end-lib"]
    return [f"/wholearchive:{path}" if file.whole_archive or file.path in link.options.whole_archives else path]


def input_list(link: Link) -> bytes:
    """Return a response file with the full path of each object and library, default ones included."""
    options = link.options
    paths = dict.fromkeys(source.path for source in link.diagnostics.loaded if isinstance(source, Source))
    whole = {link.search.find_input(name) for name in options.whole_archives}
    named = {link.search.find_input(file.path) for file in options.inputs}
    lines = []
    for path in filter(os.path.isfile, [*paths, *(source.path for source in link.resource_files)]):
        flag = "/wholearchive:" if path in whole else "" if path in named else "/defaultlib:"
        lines.append(f'"{flag}{os.path.abspath(path)}"\n')
    return os.fsencode("".join(lines))
