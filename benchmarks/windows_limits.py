"""How the Windows linker behaves at sizes that no corpus has. The inputs are generated, and removed afterwards."""

import argparse
import resource
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.case import ferrule_command, llvm_command
from benchmarks.corpus.host import BuildError, run
from benchmarks.corpus.layout import write_lines
from benchmarks.measure import Cost, run_once
from ferrule.formats.codeview.linker_symbols import record
from ferrule.formats.codeview.records import CV_SIGNATURE_C13, DEBUG_S_SYMBOLS
from ferrule.formats.codeview.symbols import S_OBJNAME
from ferrule.formats.coff import constants as coff
from ferrule.formats.coff.object_writer import COMDAT_RECORD, ObjectWriter

OBJECTS = 20
FILES = 70_000
OPEN_FILES = 1024
LF_STRUCTURE = 0x1505
FORWARD_REFERENCE = 0x80
DEBUG_SECTION = coff.READ_ONLY_DATA | coff.IMAGE_SCN_MEM_DISCARDABLE
SIGNATURE = struct.pack("<I", CV_SIGNATURE_C13)
LINK = (ferrule_command("ferrule-link"), "@inputs.rsp", "/dll", "/noentry", "/out:out.dll")


def new_object() -> ObjectWriter:
    return ObjectWriter(coff.IMAGE_FILE_MACHINE_AMD64)


def add_caller(writer: ObjectWriter, number: int, count: int, *, comdat: bool) -> None:
    """Add function `number`, which calls the next of `count`."""
    callee = writer.add_symbol(b"function%d" % ((number + 1) % count), 0, coff.IMAGE_SYM_CLASS_EXTERNAL)
    code = b"\xe8\0\0\0\0\xb8" + struct.pack("<I", number) + b"\xc3"
    flags = coff.CODE | coff.IMAGE_SCN_LNK_COMDAT * comdat
    section = writer.add_section(b".text", flags, code, [(1, callee, coff.IMAGE_REL_AMD64_REL32)])
    if comdat:
        selection = COMDAT_RECORD.pack(coff.IMAGE_COMDAT_SELECT_ANY)
        writer.add_symbol(b".text", section, coff.IMAGE_SYM_CLASS_STATIC, aux=selection)
    writer.add_symbol(b"function%d" % number, section, coff.IMAGE_SYM_CLASS_EXTERNAL)


def symbols(count: int) -> Iterator[ObjectWriter]:
    for first in range(OBJECTS):
        writer = new_object()
        section = writer.add_section(b".data", coff.WRITABLE_DATA, bytes(count // OBJECTS))
        for offset, number in enumerate(range(first, count, OBJECTS)):
            writer.add_symbol(b"?variable%d@@3DA" % number, section, coff.IMAGE_SYM_CLASS_EXTERNAL, offset)
        yield writer


def sections(count: int) -> Iterator[ObjectWriter]:
    for first in range(OBJECTS):
        writer = new_object()
        for number in range(first, count, OBJECTS):
            add_caller(writer, number, count, comdat=True)
        yield writer


def objects(count: int) -> Iterator[ObjectWriter]:
    for number in range(count):
        writer = new_object()
        add_caller(writer, number, count, comdat=False)
        yield writer


def types(count: int) -> Iterator[ObjectWriter]:
    fields = struct.pack("<HH14x", 0, FORWARD_REFERENCE)
    for first in range(OBJECTS):
        writer = new_object()
        records = (record(LF_STRUCTURE, fields, b"Type%d" % number) for number in range(first, count, OBJECTS))
        writer.add_section(b".debug$T", DEBUG_SECTION, SIGNATURE + b"".join(records))
        yield writer


def write_inputs(folder: Path, writers: Iterator[ObjectWriter]) -> None:
    names = []
    for number, writer in enumerate(writers):
        names.append(f"{number}.obj")
        (folder / names[-1]).write_bytes(writer.finish())
    write_lines(folder / "inputs.rsp", names)


def growth(folder: Path) -> None:
    """The members form a chain: each asks for the next."""
    shapes: dict[str, tuple[Callable[[int], Iterator[ObjectWriter]], int, list[str]]] = {
        "symbols": (symbols, 100_000, []),
        "sections": (sections, 100_000, ["/opt:ref,icf", "/include:function0"]),
        "objects": (objects, 3_000, []),
        "members": (objects, 3_000, ["/include:function0"]),
        "types": (types, 100_000, []),
    }
    print("| input | count | CPU | MiB | at ten times: CPU | MiB |\n|---|--:|--:|--:|--:|--:|")
    for name, (generate, count, flags) in shapes.items():
        costs: list[Cost] = []
        for size in (count, 10 * count):
            write_inputs(folder, generate(size))
            if name == "members":
                run(ferrule_command("ferrule-lib"), "@inputs.rsp", "/out:all.lib", cwd=folder)
                write_lines(folder / "inputs.rsp", ["all.lib", "/machine:x64"])
            costs.append(min((run_once([*LINK, "/debug", *flags], folder) for _ in range(2)), key=lambda c: c.cpu))
        print(f"| {name} | {count:,} |", *(f"{cost.cpu:.2f} s | {cost.memory:.0f} |" for cost in costs), flush=True)


def many_files(folder: Path) -> None:
    write_inputs(folder, objects(FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    cost = run_once(LINK, folder)
    print(f"{FILES:,} files, with at most {OPEN_FILES:,} open: {cost.wall:.2f} s, {cost.memory:.0f} MiB")


def large_pdb(folder: Path) -> None:
    """A thin archive names one object of 60 MB many times. The last module lies wholly past 4 GiB."""
    copies, records = 75, b"".join(record(S_OBJNAME, bytes(4), b"%060000d" % number) for number in range(1000))
    writer = new_object()
    writer.add_section(
        b".debug$S", DEBUG_SECTION, SIGNATURE + struct.pack("<II", DEBUG_S_SYMBOLS, len(records)) + records
    )
    (folder / "large.obj").write_bytes(writer.finish())
    run(llvm_command("llvm-ar"), "qcS", "--thin", "all.lib", *["large.obj"] * copies, cwd=folder)
    write_lines(folder / "inputs.rsp", ["/wholearchive:all.lib"])
    cost = run_once([*LINK, "/debug"], folder)
    size = (folder / "out.pdb").stat().st_size
    dump = run(
        llvm_command("llvm-pdbutil"), "dump", "--summary", "--symbols", f"--modi={copies - 1}", "out.pdb", cwd=folder
    )
    if size <= 1 << 32 or any(f"`{number:060000d}`" not in dump for number in (0, 500, 999)):
        raise BuildError(f"a PDB of {size:,} bytes did not read back")
    page_size = dump.partition("Block Size:")[2].split()[0]
    print(f"a PDB of {size / 2**30:.2f} GiB, with pages of {page_size}, read back; the link took {cost.wall:.1f} s")


def main() -> int:
    checks = {"growth": growth, "files": many_files, "pdb": large_pdb}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.windows_limits", description=__doc__)
    parser.add_argument("check", choices=checks)
    with tempfile.TemporaryDirectory() as folder:
        checks[parser.parse_args().check](Path(folder))
    return 0


if __name__ == "__main__":
    sys.exit(main())
