"""x86-64."""

from ferrule.formats.codeview.processors import CV_CFL_X64
from ferrule.formats.coff import constants as coff
from ferrule.linkers.pe.arch import architecture as arch

INT3 = 0xCC
REL32 = coff.IMAGE_REL_AMD64_REL32
RELOCATIONS = {
    coff.IMAGE_REL_AMD64_ABSOLUTE: (arch.NOTHING, 0),
    coff.IMAGE_REL_AMD64_ADDR64: (arch.ADDRESS_64, 0),
    coff.IMAGE_REL_AMD64_ADDR32: (arch.ADDRESS_32, 0),
    coff.IMAGE_REL_AMD64_ADDR32NB: (arch.RVA_32, 0),
    # The processor counts from the end of the instruction: the field's four bytes, and up to five of an immediate.
    **{kind: (arch.RELATIVE_32, 4 + kind - REL32) for kind in range(REL32, coff.IMAGE_REL_AMD64_REL32_5 + 1)},
    coff.IMAGE_REL_AMD64_SECTION: (arch.SECTION_INDEX, 0),
    coff.IMAGE_REL_AMD64_SECREL: (arch.SECTION_OFFSET, 0),
}
DELAY_LOADER = (
    "48894c2408 4889542410 4c89442418 4c894c2420"  # mov [rsp + 8...], rcx, rdx, r8, r9
    "4883ec68"  # sub rsp, 0x68
    "660f7f442420 660f7f4c2430 660f7f542440 660f7f5c2450"  # movdqa [rsp + 0x20...], xmm0 to xmm3
    "488bd0 488d0d00000000 e800000000"  # mov rdx, rax; lea rcx, [descriptor]; call helper
    "660f6f442420 660f6f4c2430 660f6f542440 660f6f5c2450"
    "488b4c2470 488b542478 4c8b842480000000 4c8b8c2488000000"
    "4883c468 ffe0"  # add rsp, 0x68; jmp rax
)


class Amd64(arch.Architecture):
    machine = coff.IMAGE_FILE_MACHINE_AMD64
    codeview_processor = CV_CFL_X64
    pointer_size = 8
    code_padding = INT3
    exception_entry_size = 12
    relocations = RELOCATIONS
    pointer_relocation = coff.IMAGE_REL_AMD64_ADDR64
    rva_relocation = coff.IMAGE_REL_AMD64_ADDR32NB
    import_thunk = arch.Code("ff25 00000000", (2, REL32, "slot"))  # jmp [slot]
    import_thunk_alignment = 16
    delay_thunk = arch.Code("488d05 00000000 e9 00000000", (3, REL32, "slot"), (8, REL32, "loader"))  # lea rax; jmp
    delay_loader = arch.Code(DELAY_LOADER, (54, REL32, "descriptor"), (59, REL32, "helper"))
    delay_loader_unwind = bytes.fromhex("01 18 01 00 18 c2 0000")  # a 24-byte prologue that ends by allocating 0x68
