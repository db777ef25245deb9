"""What each operand of each kind of record means. This is all that a linker needs in order to renumber them.

A layout has a letter for each operand. Those after a `*` repeat, and trailing operands may be absent.

    .  a plain number                   t  a type                   y  a synchronisation scope
    a  a value, by its id               m  metadata, by its id      n  metadata by its id plus one, or zero for none
    v  a value, by how far back it is from the next one to be defined, modulo 2^32
    V  the same, followed by its type if it is not defined yet
    s  the same as v, with the sign in the lowest bit

A record that is not listed, or that is longer than its layout, is refused: it might hold ids.
"""

from ferrule.formats.bitcode import constants as codes

UNKNOWN = 0
PLAIN = 1
TYPE = 2
SYNC_SCOPE = 3
VALUE = 4
METADATA = 5
OPTIONAL_METADATA = 6
RELATIVE = 7
TYPED_RELATIVE = 8
SIGNED_RELATIVE = 9
ROLES = bytes.maketrans(b".tyamnvVs", bytes(range(PLAIN, SIGNED_RELATIVE + 1)))

# A row of a packed table: the roles of the first operands, then these facts
LISTED_ROLES = 29
ROW_PERIOD = 29  # how many roles repeat
ROW_IS_KNOWN = 30
ROW_YIELDS_VALUE = 31
ROW_SIZE = 32
ROW_COUNT = 256

TYPES = {
    **dict.fromkeys([codes.TYPE_CODE_VOID, codes.TYPE_CODE_LABEL, codes.TYPE_CODE_METADATA, codes.TYPE_CODE_TOKEN], ""),
    **dict.fromkeys([codes.TYPE_CODE_HALF, codes.TYPE_CODE_BFLOAT, codes.TYPE_CODE_FLOAT, codes.TYPE_CODE_DOUBLE], ""),
    **dict.fromkeys([codes.TYPE_CODE_X86_FP80, codes.TYPE_CODE_FP128, codes.TYPE_CODE_PPC_FP128], ""),
    codes.TYPE_CODE_X86_AMX: "",
    codes.TYPE_CODE_OPAQUE: ".",
    codes.TYPE_CODE_INTEGER: ".",
    codes.TYPE_CODE_OPAQUE_POINTER: ".",
    codes.TYPE_CODE_ARRAY: ".t",
    codes.TYPE_CODE_VECTOR: ".t.",
    codes.TYPE_CODE_STRUCT_ANON: ".*t",
    codes.TYPE_CODE_STRUCT_NAMED: ".*t",
    codes.TYPE_CODE_FUNCTION: ".*t",
    codes.TYPE_CODE_TARGET_TYPE: ".*t",  # the first operand counts the types, and plain numbers follow them
}

CONSTANTS = {
    codes.CST_CODE_SETTYPE: "t",
    codes.CST_CODE_NULL: "",
    codes.CST_CODE_UNDEF: "",
    codes.CST_CODE_POISON: "",
    codes.CST_CODE_INTEGER: ".",
    codes.CST_CODE_WIDE_INTEGER: "*.",
    codes.CST_CODE_FLOAT: "*.",
    codes.CST_CODE_AGGREGATE: "*a",
    codes.CST_CODE_STRING: "*.",
    codes.CST_CODE_CSTRING: "*.",
    codes.CST_CODE_DATA: "*.",
    codes.CST_CODE_CE_BINOP: ".aa.",
    codes.CST_CODE_CE_UNOP: ".a.",
    codes.CST_CODE_CE_CAST: ".ta",
    codes.CST_CODE_CE_GEP: "t.*ta",
    codes.CST_CODE_CE_GEP_WITH_INRANGE: "t....*ta",
    codes.CST_CODE_CE_EXTRACTELT: "tata",
    codes.CST_CODE_CE_INSERTELT: "aata",
    codes.CST_CODE_CE_SHUFFLEVEC: "aaa",
    codes.CST_CODE_CE_SHUFVEC_EX: "taaa",
    codes.CST_CODE_BLOCKADDRESS: "ta.",
    codes.CST_CODE_DSO_LOCAL_EQUIVALENT: "ta",
    codes.CST_CODE_NO_CFI_VALUE: "ta",
    codes.CST_CODE_INLINEASM: "t*.",
    codes.CST_CODE_PTRAUTH: "aaaa",
    codes.CST_CODE_PTRAUTH2: "aaaaa",
}

NODES = {
    codes.METADATA_VALUE: "ta",
    codes.METADATA_NODE: "*n",
    codes.METADATA_DISTINCT_NODE: "*n",
    codes.METADATA_ARG_LIST: "*m",
    codes.METADATA_LOCATION: "...mn...",
    codes.METADATA_GENERIC_DEBUG: "...*n",
    codes.METADATA_SUBRANGE: ".nnnn",
    codes.METADATA_GENERIC_SUBRANGE: ".nnnn",
    codes.METADATA_ENUMERATOR: "..n*.",
    codes.METADATA_BASIC_TYPE: "..nn.....",
    codes.METADATA_FIXED_POINT_TYPE: "..nn*.",
    codes.METADATA_STRING_TYPE: "..nnnnn..",
    codes.METADATA_DERIVED_TYPE: "..nn.nnn.n.n.n.",
    codes.METADATA_SUBRANGE_TYPE: ".nn.nn..nnnnn",
    codes.METADATA_COMPOSITE_TYPE: "..nn.nnn.n.n.nnnnnnnnn.n.n",
    codes.METADATA_SUBROUTINE_TYPE: "..n.",
    codes.METADATA_FILE: ".nn.nn",
    codes.METADATA_COMPILE_UNIT: "..nn.n.n.nn.nn.n....nn.",
    codes.METADATA_SUBPROGRAM: ".nnnn.n.n...nnnn.nnn.",
    codes.METADATA_LEXICAL_BLOCK: ".nn..",
    codes.METADATA_LEXICAL_BLOCK_FILE: ".nn.",
    codes.METADATA_COMMON_BLOCK: ".nnnn.",
    codes.METADATA_NAMESPACE: ".nn",
    codes.METADATA_MACRO: "...nn",
    codes.METADATA_MACRO_FILE: "...nn",
    codes.METADATA_MODULE: ".nnnnnn..",
    codes.METADATA_ASSIGN_ID: ".",
    codes.METADATA_TEMPLATE_TYPE: ".nn.",
    codes.METADATA_TEMPLATE_VALUE: "..nn.n",
    codes.METADATA_GLOBAL_VAR: ".nnnn.n..nn.n",
    codes.METADATA_LOCAL_VAR: ".nnn.n...n",
    codes.METADATA_LABEL: ".nnn...",
    codes.METADATA_EXPRESSION: "*.",
    codes.METADATA_GLOBAL_VAR_EXPR: ".nn",
    codes.METADATA_OBJC_PROPERTY: ".nn.nn.n",
    codes.METADATA_IMPORTED_ENTITY: "..nn.nnn",
}

# Calls, operand bundles and the users of block addresses have no fixed layout: see `bodies`.
YIELDING_INSTRUCTIONS = {
    codes.FUNC_CODE_BINOP: "Vv..",
    codes.FUNC_CODE_UNOP: "V..",
    codes.FUNC_CODE_CAST: "Vt..",
    codes.FUNC_CODE_GEP: ".t*V",
    codes.FUNC_CODE_EXTRACTVAL: "V*.",
    codes.FUNC_CODE_INSERTVAL: "VV*.",
    codes.FUNC_CODE_VSELECT: "VvV.",
    codes.FUNC_CODE_EXTRACTELT: "VV",
    codes.FUNC_CODE_INSERTELT: "VvV",
    codes.FUNC_CODE_SHUFFLEVEC: "VvV",
    codes.FUNC_CODE_CMP2: "Vv..",
    codes.FUNC_CODE_PHI: "t*s.",
    codes.FUNC_CODE_LANDINGPAD: "t..*.V",
    codes.FUNC_CODE_CATCHPAD: "v.*V",
    codes.FUNC_CODE_CLEANUPPAD: "v.*V",
    codes.FUNC_CODE_CATCHSWITCH: "v*.",
    codes.FUNC_CODE_ALLOCA: "tta..",
    codes.FUNC_CODE_LOAD: "Vt..",
    codes.FUNC_CODE_LOADATOMIC: "Vt...y",
    codes.FUNC_CODE_CMPXCHG: "VVv..y...",
    codes.FUNC_CODE_ATOMICRMW: "VV...y.",
    codes.FUNC_CODE_VAARG: "tvt",
    codes.FUNC_CODE_FREEZE: "V",
}

OTHER_INSTRUCTIONS = {
    codes.FUNC_CODE_DECLAREBLOCKS: ".",
    codes.FUNC_CODE_RET: "*V",
    codes.FUNC_CODE_BR: "..v",
    codes.FUNC_CODE_SWITCH: "tv.*a.",
    codes.FUNC_CODE_INDIRECTBR: "tv*.",
    codes.FUNC_CODE_RESUME: "V",
    codes.FUNC_CODE_CLEANUPRET: "v.",
    codes.FUNC_CODE_CATCHRET: "v.",
    codes.FUNC_CODE_UNREACHABLE: "",
    codes.FUNC_CODE_STORE: "VV..",
    codes.FUNC_CODE_STOREATOMIC: "VV...y",
    codes.FUNC_CODE_FENCE: ".y",
    codes.FUNC_CODE_DEBUG_LOC: "..nn...",
    codes.FUNC_CODE_DEBUG_LOC_AGAIN: "",
    codes.FUNC_CODE_DEBUG_RECORD_VALUE: "mmmm",
    codes.FUNC_CODE_DEBUG_RECORD_DECLARE: "mmmm",
    codes.FUNC_CODE_DEBUG_RECORD_DECLARE_VALUE: "mmmm",
    codes.FUNC_CODE_DEBUG_RECORD_ASSIGN: "mmmmmmm",
    codes.FUNC_CODE_DEBUG_RECORD_VALUE_SIMPLE: "mmmv",
    codes.FUNC_CODE_DEBUG_RECORD_LABEL: "mm",
}

# Codes and numbers of operands that the writer has abbreviations for
COMMON_INSTRUCTIONS = [
    (codes.FUNC_CODE_DEBUG_LOC, 7),
    (codes.FUNC_CODE_DEBUG_LOC_AGAIN, 0),
    (codes.FUNC_CODE_LOAD, 4),
    (codes.FUNC_CODE_STORE, 4),
    (codes.FUNC_CODE_ALLOCA, 4),
    (codes.FUNC_CODE_GEP, 4),
    (codes.FUNC_CODE_GEP, 5),
    (codes.FUNC_CODE_BR, 1),
    (codes.FUNC_CODE_CALL, 5),
    (codes.FUNC_CODE_CALL, 6),
    (codes.FUNC_CODE_DEBUG_RECORD_DECLARE, 4),
    (codes.FUNC_CODE_DEBUG_RECORD_VALUE_SIMPLE, 4),
]


def packed(layouts: dict[int, str], yielding: dict[int, str] | None = None) -> memoryview:
    table = bytearray(ROW_COUNT * ROW_SIZE)
    for code, layout in (layouts | (yielding or {})).items():
        once, _, repeated = layout.partition("*")
        roles = (once + repeated * LISTED_ROLES)[:LISTED_ROLES].encode().translate(ROLES)
        facts = bytes([len(repeated), True, code not in layouts])
        table[code * ROW_SIZE : (code + 1) * ROW_SIZE] = roles.ljust(LISTED_ROLES, bytes([UNKNOWN])) + facts
    return memoryview(table)


# Where each family of records starts in the packed table
TYPE_LAYOUTS = 0
CONSTANT_LAYOUTS = ROW_COUNT
NODE_LAYOUTS = 2 * ROW_COUNT
INSTRUCTION_LAYOUTS = 3 * ROW_COUNT
PACKED = memoryview(
    b"".join([packed(TYPES), packed(CONSTANTS), packed(NODES), packed(OTHER_INSTRUCTIONS, YIELDING_INSTRUCTIONS)])
)
