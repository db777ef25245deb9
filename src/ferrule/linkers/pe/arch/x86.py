"""32-bit x86."""

from ferrule.formats.codeview.processors import CV_CFL_80386
from ferrule.formats.coff import constants as coff
from ferrule.linkers.pe.arch import architecture as arch
from ferrule.linkers.pe.arch.x86_64 import INT3

DIR32, REL32 = coff.IMAGE_REL_I386_DIR32, coff.IMAGE_REL_I386_REL32
RELOCATIONS = {
    coff.IMAGE_REL_I386_ABSOLUTE: (arch.NOTHING, 0),
    DIR32: (arch.ADDRESS_32, 0),
    coff.IMAGE_REL_I386_DIR32NB: (arch.RVA_32, 0),
    REL32: (arch.RELATIVE_32, 4),
    coff.IMAGE_REL_I386_SECTION: (arch.SECTION_INDEX, 0),
    coff.IMAGE_REL_I386_SECREL: (arch.SECTION_OFFSET, 0),
}
# push ecx; push edx; push eax; push descriptor; call helper; pop edx; pop ecx; jmp eax
DELAY_LOADER = "51 52 50 6800000000 e800000000 5a 59 ffe0"


class I386(arch.Architecture):
    machine = coff.IMAGE_FILE_MACHINE_I386
    codeview_processor = CV_CFL_80386
    pointer_size = 4
    symbol_prefix = b"_"
    default_image_base = arch.LOW_IMAGE_BASE
    default_dll_base = arch.LOW_DLL_BASE
    code_padding = INT3
    exception_entry_size = 0  # handlers are found on the stack
    relocations = RELOCATIONS
    pointer_relocation = DIR32
    rva_relocation = coff.IMAGE_REL_I386_DIR32NB
    import_thunk = arch.Code("ff25 00000000", (2, DIR32, "slot"))  # jmp [slot]
    import_thunk_alignment = 1
    delay_helper = b"___delayLoadHelper2@8"
    delay_thunk = arch.Code("b8 00000000 e9 00000000", (1, DIR32, "slot"), (6, REL32, "loader"))  # mov eax; jmp
    delay_loader = arch.Code(DELAY_LOADER, (4, DIR32, "descriptor"), (9, REL32, "helper"))
