"""ARM64."""

from ferrule.formats.codeview.processors import CV_CFL_ARM64
from ferrule.formats.coff import constants as coff
from ferrule.linkers.pe.arch import architecture as arch

BRANCH26, PAGE = coff.IMAGE_REL_ARM64_BRANCH26, coff.IMAGE_REL_ARM64_PAGEBASE_REL21
ADD_LOW, LOAD_LOW = coff.IMAGE_REL_ARM64_PAGEOFFSET_12A, coff.IMAGE_REL_ARM64_PAGEOFFSET_12L
RELOCATIONS = {
    coff.IMAGE_REL_ARM64_ABSOLUTE: (arch.NOTHING, 0),
    coff.IMAGE_REL_ARM64_ADDR32: (arch.ADDRESS_32, 0),
    coff.IMAGE_REL_ARM64_ADDR32NB: (arch.RVA_32, 0),
    coff.IMAGE_REL_ARM64_ADDR64: (arch.ADDRESS_64, 0),
    coff.IMAGE_REL_ARM64_REL32: (arch.RELATIVE_32, 4),
    BRANCH26: (arch.BRANCH, 26),
    coff.IMAGE_REL_ARM64_BRANCH19: (arch.BRANCH, 19),
    coff.IMAGE_REL_ARM64_BRANCH14: (arch.BRANCH, 14),
    PAGE: (arch.PAGE, 0),
    coff.IMAGE_REL_ARM64_REL21: (arch.NEAR_ADDRESS, 0),
    ADD_LOW: (arch.ADD_LOW_12, 0),
    LOAD_LOW: (arch.LOAD_LOW_12, 0),
    coff.IMAGE_REL_ARM64_SECTION: (arch.SECTION_INDEX, 0),
    coff.IMAGE_REL_ARM64_SECREL: (arch.SECTION_OFFSET, 0),
    coff.IMAGE_REL_ARM64_SECREL_LOW12A: (arch.ADD_SECTION_LOW_12, 0),
    coff.IMAGE_REL_ARM64_SECREL_HIGH12A: (arch.ADD_SECTION_HIGH_12, 0),
    coff.IMAGE_REL_ARM64_SECREL_LOW12L: (arch.LOAD_SECTION_LOW_12, 0),
}
DELAY_LOADER = (
    "fd7bb2a9 fd030091"  # stp x29, x30, [sp, #-224]!; mov x29, sp
    "e00701a9 e20f02a9 e41703a9 e61f04a9 e82b00f9"  # save x0 to x8
    "e00703ad e20f04ad e41705ad e61f06ad"  # save q0 to q7
    "e10311aa 00000090 00000091"  # mov x1, x17; x0 = descriptor
    "02000090 42000091 40003fd6"  # x2 = helper; blr x2
    "f00300aa"  # mov x16, x0
    "e61f46ad e41745ad e20f44ad e00743ad"
    "e82b40f9 e61f44a9 e41743a9 e20f42a9 e00741a9"
    "fd7bcea8 00021fd6"  # ldp x29, x30, [sp], #224; br x16
)


class Arm64(arch.Architecture):
    machine = coff.IMAGE_FILE_MACHINE_ARM64
    codeview_processor = CV_CFL_ARM64
    pointer_size = 8
    code_padding = 0
    exception_entry_size = 8
    relocations = RELOCATIONS
    pointer_relocation = coff.IMAGE_REL_ARM64_ADDR64
    rva_relocation = coff.IMAGE_REL_ARM64_ADDR32NB
    instruction_alignment = 4
    import_thunk = arch.Code("10000090 100240f9 00021fd6", (0, PAGE, "slot"), (4, LOAD_LOW, "slot"))  # adrp; ldr; br
    import_thunk_alignment = 4
    delay_thunk = arch.Code(  # adrp x17; add x17; b
        "11000090 31020091 00000014", (0, PAGE, "slot"), (4, ADD_LOW, "slot"), (8, BRANCH26, "loader")
    )
    delay_loader = arch.Code(
        DELAY_LOADER,
        (48, PAGE, "descriptor"),
        (52, ADD_LOW, "descriptor"),
        (56, PAGE, "helper"),
        (60, ADD_LOW, "helper"),
    )
    range_thunk = arch.Code("10000090 10020091 00021fd6", (0, PAGE, "target"), (4, ADD_LOW, "target"))  # adrp; add; br
