"""Section groups: the input sections that have one name and one set of permissions.

A name such as `.CRT$XCU` puts a section into `.CRT` in the image, ordered among its neighbours by what follows the
dollar sign. What a name means is decided here, once for each group. There are few, unless GCC has made one for
each function.
"""

from __future__ import annotations

import _thread

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.formats.coff.constants import IMAGE_SCN_LNK_INFO, IMAGE_SCN_LNK_REMOVE, READ_ONLY_DATA

# The role of a group's sections. Those up to LAST_IMAGE_ROLE go into the image.
CONTENT = 0
UNWIND_DATA = 1  # unwind codes and exception tables, whose address nothing compares
EXCEPTION_TABLE = 2
EH_FRAME = 3
DWARF = 4
LAST_IMAGE_ROLE = DWARF
CODEVIEW_SYMBOLS = 5
CODEVIEW_TYPES = 6
DIRECTIVES = 7
ADDRESS_SIGNIFICANCE = 8
SYMBOL_LIST = 9  # for control flow guard and safe exception handlers
CALL_GRAPH = 10
RESOURCES = 11
FRAME_DATA = 12
DROPPED = 13

# Where in their output section the sections go. Only the linker's own can be first or last.
FIRST = 0
BY_NAME = 1
LITERALS = 2
LAST = 3

# Each of these is one table, whose pieces must stay together although some tools mark theirs as writable.
TABLES = (b".idata", b".edata", b".rsrc", b".CRT")
ROLES_BY_NAME = {
    b".debug$S": CODEVIEW_SYMBOLS,
    b".debug$T": CODEVIEW_TYPES,
    b".debug$P": CODEVIEW_TYPES,
    b".debug$F": FRAME_DATA,
    b".drectve": DIRECTIVES,
    b".llvm_addrsig": ADDRESS_SIGNIFICANCE,
    b".llvm.call-graph-profile": CALL_GRAPH,
    b".llvm.lto": DROPPED,
    b".llvmbc": DROPPED,
    b".llvmcmd": DROPPED,
}
SYMBOL_LISTS = (b".gfids", b".giats", b".gljmp", b".gehcont", b".sxdata")
ROLES_BY_OUTPUT_NAME = {
    b".xdata": UNWIND_DATA,
    b".pdata": EXCEPTION_TABLE,
    b".eh_frame": EH_FRAME,
    b".debug": DROPPED,  # type hashes
    b".rsrc": RESOURCES,
}
NOT_FOR_THE_IMAGE = IMAGE_SCN_LNK_REMOVE | IMAGE_SCN_LNK_INFO
NO_MEMBERS = range(0)


def output_name(name: bytes) -> bytes:
    """GCC separates a suffix with a second dot, as in `.ctors.65435`."""
    name = name.partition(b"$")[0]
    return name[:1] + name[1:].partition(b".")[0]


@cython.final
@cython.cclass
class Group:
    number: int64_t
    name: bytes
    output_name: bytes
    characteristics: int64_t
    placement: int64_t
    role: int64_t
    members: range  # positions in the layout's order, once that is known

    def __init__(
        self, number: int, name: bytes, output: bytes, characteristics: int, placement: int, role: int
    ) -> None:
        self.number = number
        self.name = name
        self.output_name = output
        self.characteristics = characteristics
        self.placement = placement
        self.role = role
        self.members = NO_MEMBERS


class Groups:
    """Threads add groups in any order, so nothing may depend on their numbers."""

    def __init__(self, *, keep_dwarf: bool) -> None:
        self.keep_dwarf = keep_dwarf
        self.all: list[Group] = []
        self.by_key: dict[tuple[bytes, int, int], Group] = {}
        self.names: set[bytes] = set()  # of the groups that have been asked for
        self.roles: set[int] = set()
        self.lock = _thread.allocate_lock()

    def get(self, name: bytes, characteristics: int, placement: int = BY_NAME) -> Group:
        return self.use(self.expect(name, characteristics, placement))

    def use(self, group: Group) -> Group:
        self.names.add(group.name)
        self.roles.add(group.role)
        return group

    def expect(self, name: bytes, characteristics: int, placement: int) -> Group:
        """Give a group its number, without saying that the link has it."""
        output = output_name(name)
        if output in TABLES and not characteristics & NOT_FOR_THE_IMAGE:
            characteristics = READ_ONLY_DATA
        key = name, characteristics, placement
        with self.lock:
            if (group := self.by_key.get(key)) is None:
                role = self.role_of(name, output, characteristics) if placement == BY_NAME else CONTENT
                group = self.by_key[key] = Group(len(self.all), name, output, characteristics, placement, role)
                self.all.append(group)
            return group

    def has_role(self, role: int) -> bool:
        return role in self.roles

    def role_of(self, name: bytes, output: bytes, characteristics: int) -> int:
        if output in SYMBOL_LISTS:
            return SYMBOL_LIST
        if name in ROLES_BY_NAME:
            return ROLES_BY_NAME[name]
        if characteristics & NOT_FOR_THE_IMAGE:
            return DROPPED
        if name.startswith(b".debug_"):
            return DWARF if self.keep_dwarf else DROPPED
        return ROLES_BY_OUTPUT_NAME.get(output, CONTENT)
