"""The map file, and the list of dependencies that Xcode reads."""

from __future__ import annotations

import os

from ferrule import __version__
from ferrule.core.names import printable
from ferrule.core.outputs import Outputs
from ferrule.core.timing import Timings
from ferrule.linkers.macho.options import or_standard_output
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.synthesis import Synthesis
from ferrule.linkers.macho.tables import DEFINED, FOLDED, IMPORTED, LIVE, ROLE_EH_FRAME, ROLE_STRINGS, UNLISTED

DEPENDENCY_VERSION = b"\x00"
DEPENDENCY_INPUT = b"\x10"
DEPENDENCY_NOT_FOUND = b"\x11"
DEPENDENCY_OUTPUT = b"\x40"
ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), *range(127, 256))} | {
    9: "\\t",
    10: "\\n",
    34: '\\"',
    92: "\\\\",
}


def write_reports(links: list[Link], outputs: Outputs, timings: Timings) -> None:
    options = links[0].options
    if options.dependency_info:
        outputs.write(options.dependency_info, dependency_info(links))
    if options.symbol_order_file:
        outputs.write(or_standard_output(options.symbol_order_file), links[-1].symbol_order)
    if options.time_trace is not None:
        from ferrule.core.time_trace import TracedTimings

        assert isinstance(timings, TracedTimings)
        outputs.write(
            or_standard_output(options.time_trace) or f"{options.output}.time-trace", timings.trace("ld64.ferrule")
        )


def dependency_info(links: list[Link]) -> bytes:
    options = links[0].options
    groups = (
        (DEPENDENCY_VERSION, [f"ferrule {__version__}"]),
        (DEPENDENCY_INPUT, sorted({*options.text_inputs, *(path for link in links for path in link.opened)})),
        (DEPENDENCY_NOT_FOUND, sorted({path for link in links for path in link.not_found})),
        (DEPENDENCY_OUTPUT, [options.output]),
    )
    return b"".join(kind + os.fsencode(path) + b"\0" for kind, paths in groups for path in paths)


def reproduce(links: list[Link]) -> None:
    import shlex

    from ferrule.core.reproduction import relocated, write_reproduction

    options = links[0].options
    paths = [path for link in links for path in link.opened] + options.text_inputs
    known = {*paths, *options.system_roots, *options.library_paths, *options.framework_paths}
    words = []
    for previous, argument in zip(["", *options.command_line], options.command_line, strict=False):
        flag = argument[:2] if argument[:2] in ("-L", "-F") and argument[2:] else ""
        value = argument.removeprefix(flag)
        if previous == "-o":
            words.append(os.path.basename(argument))
        elif "--reproduce" not in (previous, argument.partition("=")[0]):
            words.append(flag + relocated(value) if value in known else argument)
    write_reproduction(options.reproduce, paths, "".join(f"{shlex.quote(each)}\n" for each in words))


class MapFile:
    def __init__(self, made: Synthesis) -> None:
        self.link, self.made = made.link, made
        link = self.link
        files = [(at, True, number, str(link.objects[number])) for at, number in enumerate(link.order.to_list())]
        files += [(each.position, False, each.number, each.path) for each in link.libraries if each.command]
        self.numbers = {file[1:3]: number for number, file in enumerate(sorted(files), 1)}  # by (is object, own number)
        self.file_names = ["linker synthesized", *(file[-1] for file in sorted(files))]

    def text(self) -> str:
        link = self.link
        lines = [f"# Path: {link.options.output}", f"# Arch: {link.architecture.name}", "# Object files:"]
        lines += [f"[{number:3}] {name}" for number, name in enumerate(self.file_names)]
        lines += ["# Sections:", "# Address\tSize    \tSegment\tSection"]
        for each in self.made.layout.sections:
            lines.append(f"0x{each.address:08X}\t0x{each.size:08X}\t{printable(each.segment)}\t{printable(each.name)}")
        rows = [*self.symbol_rows(), *self.string_rows(), *self.frame_rows(), *self.own_rows()]
        lines += ["# Symbols:", "# Address\tSize    \tFile  Name"]
        for address, size, file, name in sorted(
            (row for row in rows if row[0] >= 0), key=lambda row: (row[0], not row[1])
        ):
            lines.append(f"0x{address:08X}\t0x{size:08X}\t[{file:3}] {name}")
        if link.options.dead_strip:
            lines += ["# Dead Stripped Symbols:", "#        \tSize    \tFile  Name"]
            lines += [f"<<dead>>\t0x{size:08X}\t[{file:3}] {name}" for address, size, file, name in rows if address < 0]
        return "\n".join([*lines, ""])

    def file_of(self, symbol: int) -> int:
        return self.numbers.get((self.link.symbols.kind[symbol] != IMPORTED, self.link.symbols.file[symbol]), 0)

    def symbol_rows(self) -> list[tuple[int, int, int, str]]:
        """A row is an address, or -1 if it was stripped, a size, a file and a name."""
        link, symbols = self.link, self.link.symbols
        rows = []
        for symbol in symbols.select(DEFINED):
            atom, flags = symbols.atom[symbol], symbols.flags[symbol]
            is_label = flags & UNLISTED and not symbols.length[symbol]
            if (
                atom
                and not (flags & UNLISTED and link.objects[symbols.file[symbol]].is_own)
                and atom != link.header_atom
                and not is_label
                and link.tables.sections.role[link.atoms.section[atom]] != ROLE_STRINGS
            ):
                address = symbols.address[symbol] if link.atoms.flags[atom] & LIVE else -1
                rows.append(
                    (
                        address,
                        self.size_of(symbol),
                        self.file_of(symbol),
                        printable(symbols.name[symbol]),
                    )
                )
        return rows

    def size_of(self, symbol: int) -> int:
        link, atom = self.link, self.link.symbols.atom[symbol]
        if atom < len(link.thunk_bodies) and link.thunk_bodies[atom]:
            return link.atoms.length[atom]
        return 0 if link.symbols.flags[symbol] & FOLDED else min(link.symbols.length[symbol], link.atoms.length[atom])

    def string_rows(self) -> list[tuple[int, int, int, str]]:
        link, sections = self.link, self.link.tables.sections
        rows = []
        for section in link.sections_with(ROLE_STRINGS):
            for atom in range(sections.first_atom[section], sections.end_atom[section]):
                text = link.tables.bytes_of(atom)[:-1].decode("latin-1").translate(ESCAPES)
                rows.append(self.atom_row(atom, f"literal string: {text}"))
        return rows

    def frame_rows(self) -> list[tuple[int, int, int, str]]:
        sections = [each for each in self.made.layout.sections if each.role == ROLE_EH_FRAME]
        return [self.atom_row(atom, "EH_Frame") for section in sections for atom in section.atoms.to_list()]

    def atom_row(self, atom: int, name: str) -> tuple[int, int, int, str]:
        link, final = self.link, self.link.tables.final_atom(atom)
        address = link.atoms.address[final] if link.atoms.flags[final] & LIVE else -1
        file = self.numbers[True, link.tables.sections.file[link.atoms.section[atom]]]
        return address, link.atoms.length[atom] if final == atom else 0, file, name

    def own_rows(self) -> list[tuple[int, int, int, str]]:
        link, made, word_size = self.link, self.made.indirections, self.link.architecture.word_size
        rows = [
            (link.atoms.address[atom], link.atoms.length[atom], 0, name)
            for atom, name in (
                (self.made.lazy.helper_atom, "helper helper"),
                (self.made.unwind_atom, "compact unwind info"),
            )
            if link.atoms.length[atom]
        ]
        for atom, served, size, prefix in (
            (made.stubs_atom, made.stubs, made.stub_size, ""),
            (made.lazy_pointers_atom, made.stubs, word_size, ""),
            (made.got_atom, made.got, word_size, "non-lazy-pointer-to-local: "),
            (made.thread_pointers_atom, made.thread_pointers, word_size, "non-lazy-pointer-to-local: "),
        ):
            for position, symbol in enumerate(served.to_list() if link.atoms.length[atom] else ()):
                file = 0 if prefix else self.file_of(symbol)
                rows.append(
                    (
                        link.atoms.address[atom] + position * size,
                        size,
                        file,
                        prefix + printable(link.symbols.name[symbol]),
                    )
                )
        return rows
