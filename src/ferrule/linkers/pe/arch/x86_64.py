"""x86-64."""

from ferrule.formats.codeview.linker_symbols import CV_CFL_X64
from ferrule.formats.coff import constants as coff
from ferrule.linkers.pe.arch.architecture import (
    ADDRESS_32,
    ADDRESS_64,
    NOTHING,
    RELATIVE_32,
    RVA_32,
    SECTION_INDEX,
    SECTION_OFFSET,
    Architecture,
)

INT3 = 0xCC
# The processor counts from the end of the instruction: the field's four bytes, and up to five of an immediate.
RELATIVE_RELOCATIONS = {
    kind: (RELATIVE_32, 4 + kind - coff.IMAGE_REL_AMD64_REL32)
    for kind in range(coff.IMAGE_REL_AMD64_REL32, coff.IMAGE_REL_AMD64_REL32_5 + 1)
}
RELOCATIONS = {
    coff.IMAGE_REL_AMD64_ABSOLUTE: (NOTHING, 0),
    coff.IMAGE_REL_AMD64_ADDR64: (ADDRESS_64, 0),
    coff.IMAGE_REL_AMD64_ADDR32: (ADDRESS_32, 0),
    coff.IMAGE_REL_AMD64_ADDR32NB: (RVA_32, 0),
    **RELATIVE_RELOCATIONS,
    coff.IMAGE_REL_AMD64_SECTION: (SECTION_INDEX, 0),
    coff.IMAGE_REL_AMD64_SECREL: (SECTION_OFFSET, 0),
}


class Amd64(Architecture):
    machine = coff.IMAGE_FILE_MACHINE_AMD64
    codeview_processor = CV_CFL_X64
    pointer_size = 8
    default_image_base = 0x1_4000_0000
    default_dll_base = 0x1_8000_0000
    code_padding = INT3
    exception_entry_size = 12
    relocations = RELOCATIONS
    pointer_relocation = coff.IMAGE_REL_AMD64_ADDR64
    rva_relocation = coff.IMAGE_REL_AMD64_ADDR32NB
    import_thunk = bytes.fromhex("ff25 00000000")  # jmp [rip + slot]
    import_thunk_alignment = 16
    import_thunk_relocations = ((2, coff.IMAGE_REL_AMD64_REL32),)
