"""/REPRODUCE: packing up a link, so that `ferrule-link @response.txt` repeats it on another machine."""

from __future__ import annotations

import os

from ferrule.core.arguments import quote_windows
from ferrule.core.reproduction import relocated, write_reproduction
from ferrule.linkers.pe.flags import split_flag
from ferrule.linkers.pe.search import FileSearch
from ferrule.linkers.pe.state import Link

READS_A_FILE = "call-graph-ordering-file def manifestinput natvis order pdbstream profile-order sourcelink".split()
WRITES_A_FILE = "implib lldmap manifestfile map out output-def pdb pdbstripped".split()
LEFT_OUT = "end-lib libpath linkrepro reproduce start-lib".split()


def reproduce(link: Link, archive: str) -> None:
    options = link.options
    search, paths = FileSearch(options.library_paths), list(link.files.paths)
    arguments = [f"/libpath:{relocated(folder)}" for folder in (os.curdir, *options.library_paths)]
    for argument in options.command_line:
        name, value = split_flag(argument)
        if name in READS_A_FILE and value:
            lead = "@" if name == "order" else value.partition("=")[0] + "=" if name == "pdbstream" else ""
            paths.append(value.removeprefix(lead))
            arguments.append(f"/{name}:{lead}{relocated(paths[-1])}")
        elif name in WRITES_A_FILE and value:
            arguments.append(f"/{name}:{os.path.basename(value)}")
        elif name not in LEFT_OUT and not (name == "wholearchive" and value):
            arguments.append(argument)
    for file in options.inputs:
        path = relocated(search.find_input(file.path) or file.path)
        is_whole = file.whole_archive or file.path in options.whole_archives
        arguments += ["/start-lib", path, "/end-lib"] if file.lazy else [f"/wholearchive:{path}" if is_whole else path]
    write_reproduction(archive, paths, "".join(f"{quote_windows(argument)}\n" for argument in arguments))
