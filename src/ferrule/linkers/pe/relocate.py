"""Applying relocations, and finding the ones that the loader must apply again if it moves the image."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32
from ferrule.core.errors import FerruleError
from ferrule.core.names import printable
from ferrule.core.numbers import MAX_U16, MAX_U32, fits, sign_extend
from ferrule.core.span import Span, damaged, u16, u32, u64
from ferrule.formats.coff.constants import IMAGE_SCN_MEM_DISCARDABLE, IMAGE_SYM_CLASS_LABEL
from ferrule.formats.coff.object import relocation, relocation_place, relocation_type, storage_class
from ferrule.formats.pe.tables import IMAGE_REL_BASED_DIR64, IMAGE_REL_BASED_HIGHLOW, base_relocation_table
from ferrule.linkers.pe.arch.architecture import (
    ADD_SECTION_HIGH_12,
    ADD_SECTION_LOW_12,
    ADDRESS_32,
    ADDRESS_64,
    BRANCH,
    FIRST_INSTRUCTION,
    LOAD_LOW_12,
    LOAD_SECTION_LOW_12,
    NEAR_ADDRESS,
    NOTHING,
    PAGE,
    RELATIVE_32,
    SECTION_INDEX,
    SECTION_OFFSET,
    UNSUPPORTED,
)
from ferrule.linkers.pe.groups import DWARF
from ferrule.linkers.pe.input_object import InputObject, target_index, target_offset, target_section
from ferrule.linkers.pe.sections import ABSOLUTE_SECTION, Sections
from ferrule.linkers.pe.state import Link
from ferrule.passes.arm64_fields import (
    ADDRESS_BITS,
    IMMEDIATE_MASK,
    PAGE_SHIFT,
    access_scale,
    address_addend,
    branch_addend,
    branch_reaches,
    field_of,
    immediate_of,
    with_address,
    with_branch,
    with_low_12,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from ferrule.formats.pe.headers import ImageSection


@cython.cclass
class RelocationTypes:
    """The architecture's table of relocations, for compiled code."""

    operations: Column8
    biases: Column8

    def __init__(self, link: Link) -> None:
        relocations = link.architecture.relocations
        self.operations = Column8(link.arena, max(relocations) + 1)
        self.biases = Column8(link.arena, max(relocations) + 1)
        for kind, (operation, bias) in relocations.items():
            self.operations[kind] = operation
            self.biases[kind] = bias


@cython.cfunc
@cython.inline
@cython.nogil
def operation_of(types: RelocationTypes, record: Span) -> int64_t:
    kind = relocation_type(record)
    return types.operations.get(kind) if kind < types.operations.size else UNSUPPORTED


@cython.final
@cython.cclass
class Relocator:
    """Threads may share one."""

    link: Link
    sections: Sections
    types: RelocationTypes
    image_base: int64_t
    output_rvas: Column32  # by section number, from 1
    mingw: cython.bint

    def __init__(self, link: Link, outputs: Sequence[ImageSection]) -> None:
        self.link = link
        self.sections = link.sections
        self.types = RelocationTypes(link)
        self.image_base = link.image_base
        self.output_rvas = Column32(link.arena, 1)
        self.output_rvas.extend([output.rva for output in outputs])
        self.mingw = link.options.mingw

    @cython.cfunc
    @cython.nogil
    def relocate(self, file: InputObject, section: int64_t, out: Buffer, start: int64_t) -> None:
        """Relocate a section whose bytes have been copied to this place."""
        records = self.sections.relocations(section)
        size = self.sections.size.get(section)
        for position in range(self.sections.relocation_count.get(section)):
            record = relocation(records, position)
            operation = operation_of(self.types, record)
            if operation == UNSUPPORTED:
                damaged(record, 0, b"a relocation is of an unknown type")
            if operation == NOTHING:
                continue
            if relocation_place(record) + field_size(operation) > size:
                damaged(record, 0, b"a relocation lies outside its section")
            target = target_section(file, target_index(file, record))
            if self.sections.has_address(target):
                self.apply(file, section, record, operation, target, out, start + relocation_place(record))
            elif not self.mingw and self.sections.role.get(section) < DWARF and not names_a_label(file, record):
                # GCC leaves jump tables behind when their function is discarded, and any compiler leaves debug records.
                self.refuse(file, section, record, b"refers to {}, whose section was discarded")

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def apply(
        self,
        file: InputObject,
        section: int64_t,
        record: Span,
        operation: int64_t,
        target: int64_t,
        out: Buffer,
        at: int64_t,
    ) -> None:
        is_absolute: cython.bint = target == ABSOLUTE_SECTION
        if operation == SECTION_INDEX:  # the number after the last stands for absolute addresses
            number = self.output_rvas.size if is_absolute else self.sections.output.get(target)
            out.put16(at, (u16(out.span(), at) + number) & MAX_U16)
            return
        rva = target_offset(file, target_index(file, record))
        rva += -self.image_base if is_absolute else self.sections.rva.get(target)
        if operation == ADDRESS_64:
            out.put64(at, u64(out.span(), at) + cython.cast(uint64_t, rva) + cython.cast(uint64_t, self.image_base))
            return
        if operation == SECTION_OFFSET or operation >= ADD_SECTION_LOW_12:
            if is_absolute and self.sections.role.get(section) < DWARF:
                self.refuse(file, section, record, b"needs the section of {}, which is absolute")
            rva -= rva if is_absolute else self.output_rvas.get(self.sections.output.get(target))
        if operation >= FIRST_INSTRUCTION:
            out.put32(at, self.patched_instruction(file, section, record, u32(out.span(), at), rva))
            return
        # An image is at most 2 GiB, so only an address can overflow. A missing weak function is at address 0, out
        # of reach of a call, but a program tests for it before it makes that call.
        value = sign_extend(u32(out.span(), at), 32) + rva
        if operation == RELATIVE_32:
            value -= self.rva_of(section, record) + self.types.biases.get(relocation_type(record))
        elif operation == ADDRESS_32:
            value += self.image_base
            if value > MAX_U32 and not is_absolute and self.sections.role.get(section) < DWARF:
                self.refuse(
                    file,
                    section,
                    record,
                    b"needs the address of {} in 32 bits; link with /LARGEADDRESSAWARE:NO or a /BASE below 4 GiB",
                )
        out.put32(at, value & MAX_U32)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def rva_of(self, section: int64_t, record: Span) -> int64_t:
        return self.sections.rva.get(section) + relocation_place(record)

    @cython.cfunc
    @cython.nogil
    def patched_instruction(
        self, file: InputObject, section: int64_t, record: Span, instruction: int64_t, rva: int64_t
    ) -> int64_t:
        operation, here = operation_of(self.types, record), self.rva_of(section, record)
        if operation == BRANCH:
            bits = self.types.biases.get(relocation_type(record))
            if (
                not branch_reaches(rva - here, bits)
                and target_section(file, target_index(file, record)) != ABSOLUTE_SECTION
            ):
                rva = self.thunk_rva(file, section, record, bits)
            return with_branch(instruction, rva - here + branch_addend(instruction, bits), bits)
        if operation in (PAGE, NEAR_ADDRESS):
            shift: int64_t = PAGE_SHIFT if operation == PAGE else 0
            distance = ((rva + address_addend(instruction)) >> shift) - (here >> shift)
            if operation == NEAR_ADDRESS and not fits(distance, ADDRESS_BITS):
                self.refuse(file, section, record, b"cannot reach {}, which is more than 1 MiB away")
            return with_address(instruction, distance)
        if operation == ADD_SECTION_HIGH_12:
            rva += immediate_of(instruction)  # in bytes, as for the low half
            if rva >> PAGE_SHIFT > IMMEDIATE_MASK:
                self.refuse(file, section, record, b"cannot reach {}, which is more than 16 MiB into its section")
            return with_low_12(instruction, rva >> PAGE_SHIFT, 0)
        scale = access_scale(instruction) if operation in (LOAD_LOW_12, LOAD_SECTION_LOW_12) else 0
        if field_of(rva, 0, scale):
            self.refuse(file, section, record, b"loads or stores {}, which is not aligned to its size")
        return with_low_12(instruction, rva + (immediate_of(instruction) << scale), scale)

    @cython.cfunc
    @cython.nogil
    def thunk_rva(self, file: InputObject, section: int64_t, record: Span, bits: int64_t) -> int64_t:
        index, place = target_index(file, record), relocation_place(record)
        with cython.gil:
            return self.find_thunk(file, section, place, index, bits)

    def find_thunk(self, file: InputObject, section: int, place: int, index: int, bits: int64_t) -> int:
        here, (target, offset) = self.sections.rva[section] + place, file.target_of(index)
        for thunk in self.link.range_thunks.get((target, offset), ()):
            if branch_reaches(self.sections.rva[thunk] - here, bits):
                return self.sections.rva[thunk]
        distance = abs(self.sections.rva[target] + offset - here)
        complaint = f"cannot reach {{}}, {distance:,} bytes away, nor a thunk beyond the end of its own section"
        raise self.error(file, section, place, index, complaint.encode())

    @cython.cfunc
    @cython.nogil
    def refuse(self, file: InputObject, section: int64_t, record: Span, complaint: cython.p_const_char) -> None:
        index, place = target_index(file, record), relocation_place(record)
        with cython.gil:
            raise self.error(file, section, place, index, complaint)

    def error(self, file: InputObject, section: int, place: int, index: int, complaint: bytes) -> FerruleError:
        symbol = file.symbol_ids[index]
        name = self.link.display(file.symbols.name[symbol] if symbol else file.coff.symbol_name(index))
        where = f"{file}: the relocation at {printable(file.section_name(section))}+{place:#x}"
        definer = self.link.objects[file.symbols.file[symbol]] if symbol else file
        definition = "" if definer is file or definer.is_synthetic else f"\n>>> defined in {definer}"
        return FerruleError(f"{where} {complaint.decode().format(name)}{definition}")


@cython.cfunc
@cython.inline
@cython.nogil
def names_a_label(file: InputObject, record: Span) -> cython.bint:
    """MSVC can leave a discarded function's catch handler behind, with its way back to `$LN7`. Nothing runs it."""
    index = target_index(file, record)
    return not file.symbol_ids.get(index) and storage_class(file.coff.symbol(index)) == IMAGE_SYM_CLASS_LABEL


@cython.cfunc
@cython.inline
@cython.nogil
def field_size(operation: int64_t) -> int64_t:
    return 8 if operation == ADDRESS_64 else 2 if operation == SECTION_INDEX else 4


def find_base_relocations(link: Link) -> bytes:
    types = RelocationTypes(link)
    found: dict[int, Column32] = {}
    find = link.relink.address_fields if link.relink else address_fields
    link.for_each_object(lambda file: found.setdefault(file.number, find(file, types)))
    rvas, kinds = Column32(link.arena), Column32(link.arena)
    fields: Column32
    for _, fields in sorted(found.items()):
        for row in range(0, fields.size, 2):
            rvas.append(fields.get(row))
            kinds.append(fields.get(row + 1))
    return bytes(base_relocation_table(rvas, kinds).view())


def address_fields(file: InputObject, types: RelocationTypes) -> Column32:
    """Return the RVA and then the base relocation type of each field that holds an address in the image."""
    sections = file.sections
    fields = Column32(types.operations.arena)
    with cython.nogil:
        for section in range(file.first_section, file.end_section):
            if sections.is_in_image(section) and not sections.characteristics.get(section) & IMAGE_SCN_MEM_DISCARDABLE:
                add_address_fields(file, section, types, fields)
    return fields


@cython.cfunc
@cython.inline
@cython.nogil
def add_address_fields(file: InputObject, section: int64_t, types: RelocationTypes, fields: Column32) -> None:
    records = file.sections.relocations(section)
    for position in range(file.sections.relocation_count.get(section)):
        record = relocation(records, position)
        operation = operation_of(types, record)
        if operation in (ADDRESS_64, ADDRESS_32) and file.sections.moves_with_image(
            target_section(file, target_index(file, record))
        ):
            add_address_field(file.sections, section, relocation_place(record), operation, fields)


@cython.cfunc
@cython.nogil
def add_address_field(
    sections: Sections, section: int64_t, place: int64_t, operation: int64_t, fields: Column32
) -> None:
    fields.append(sections.rva.get(section) + min(place, sections.size.get(section)))
    fields.append(IMAGE_REL_BASED_DIR64 if operation == ADDRESS_64 else IMAGE_REL_BASED_HIGHLOW)
