"""What the ids of one module become in another."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.columns import Column32, Column64
from ferrule.core.errors import FormatError
from ferrule.formats.bitcode.constants import TYPE_CODE_FUNCTION, TYPE_CODE_METADATA, TYPE_CODE_VOID
from ferrule.formats.bitcode.container import ModulePlace
from ferrule.formats.bitcode.module import Module
from ferrule.formats.bitcode.records import Records

# An entry of `metadata` is a number above a state. Only in this state may a body use it.
READY = 3
STATE_BITS = 2
STATE_MASK = 3

# A signature is what calls need to know of a function type: these flags, the number of parameters, and a bit for
# each of the first parameters that says whether it is metadata.
IS_FUNCTION = 1
RETURNS_VALUE = 2
PARAMETER_COUNT_SHIFT = 2
PARAMETER_COUNT_MASK = (1 << 30) - 1
METADATA_MASK_SHIFT = 32
METADATA_MASK_BITS = 31

# Operands of a function type
RESULT_TYPE = 1
FIRST_PARAMETER = 2


@cython.final
@cython.cclass
class Renumbering:
    """It outlives the module's tables, and has all that is needed to rewrite the module's bodies."""

    place: ModulePlace
    block_info: int64_t
    signatures: Column64
    # The new number plus one, or zero if it has none yet:
    types: Column32
    attributes: Column32
    values: Column32
    # The new number:
    metadata_kinds: Column32
    bundle_tags: Column32
    sync_scopes: Column32
    metadata: Column32  # the module's, and then those of each body that has been read
    module_metadata: int64_t
    new_module_values: int64_t

    def __init__(self, arena: Arena, module: Module) -> None:
        self.place = module.place
        self.block_info = module.block_info
        self.signatures = Column64(arena, len(module.types))
        for row in range(module.types.codes.size):
            if module.types.codes.get(row) == TYPE_CODE_FUNCTION:
                self.signatures.set(row, signature_of(module.types, row))
        self.types = Column32(arena, len(module.types))
        self.attributes = Column32(arena, len(module.attribute_lists) + 1)
        self.attributes.set(0, 1)  # no attributes stay none
        self.values = Column32(arena, module.global_count + len(module.constants))
        self.metadata_kinds = Column32(arena)
        self.bundle_tags = Column32(arena)
        self.sync_scopes = Column32(arena)
        self.module_metadata = len(module.nodes)
        self.metadata = Column32(arena, self.module_metadata)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def metadata_row(self, number: int64_t, body_start: int64_t) -> int64_t:
        """`body_start` is where in `metadata` the ids of the current body start."""
        return number if number < self.module_metadata else (number - self.module_metadata) + body_start

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def parameter_count(self, function_type: int64_t) -> int64_t:
        return self.signatures.get(function_type) >> PARAMETER_COUNT_SHIFT & PARAMETER_COUNT_MASK


@cython.cfunc
def signature_of(types: Records, row: int64_t) -> int64_t:
    count = types.count(row) - FIRST_PARAMETER
    returns_value: cython.bint = types.codes.get(types.get(row, RESULT_TYPE)) != TYPE_CODE_VOID
    signature = IS_FUNCTION | (RETURNS_VALUE if returns_value else 0) | count << PARAMETER_COUNT_SHIFT
    for index in range(count):
        if types.codes.get(types.get(row, FIRST_PARAMETER + index)) == TYPE_CODE_METADATA:
            if index >= METADATA_MASK_BITS:
                raise FormatError(f"only the first {METADATA_MASK_BITS} parameters of a function may be metadata")
            signature |= cython.cast(int64_t, 1) << (METADATA_MASK_SHIFT + index)
    return signature
