"""Finding types that break the one definition rule.

Two definitions with one identifier must agree in their size, bases, data members and enumerators. Methods and static
members are not compared, since compilers leave out those that a module does not use.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.names import printable
from ferrule.core.span import to_bytes
from ferrule.formats.bitcode.constants import (
    DI_ENUMERATOR_NAME,
    DI_ENUMERATOR_VALUE,
    DI_FILE_NAME,
    DI_FLAG_STATIC_MEMBER,
    DI_TYPE_BASE,
    DI_TYPE_ELEMENTS,
    DI_TYPE_FILE,
    DI_TYPE_FLAGS,
    DI_TYPE_IDENTIFIER,
    DI_TYPE_LINE,
    DI_TYPE_NAME,
    DI_TYPE_OFFSET,
    DI_TYPE_SIZE,
    DI_TYPE_TAG,
    DW_TAG_ARRAY_TYPE,
    DW_TAG_CONST_TYPE,
    DW_TAG_INHERITANCE,
    DW_TAG_MEMBER,
    DW_TAG_TEMPLATE_ALIAS,
    DW_TAG_TYPEDEF,
    DW_TAG_VOLATILE_TYPE,
    METADATA_BASIC_TYPE,
    METADATA_COMPOSITE_TYPE,
    METADATA_DERIVED_TYPE,
    METADATA_ENUMERATOR,
    METADATA_VALUE,
)
from ferrule.formats.bitcode.metadata import WRAPPED_VALUE, string_at
from ferrule.formats.bitcode.module import signed
from ferrule.ir.state import LinkState

TYPE_DEPTH = 64  # how far to follow a member's type


class Definition:
    def __init__(self, place: str, size: int, members: list[tuple[object, ...]]) -> None:
        self.place = place
        self.size = size
        self.members = members  # each starts with its name

    def difference_from(self, other: "Definition") -> str:
        if self.size != other.size:
            return f"its size is {self.size // 8} bytes in one and {other.size // 8} in the other"
        for own, others in zip(self.members, other.members, strict=False):
            if own[0] != others[0]:
                return f"one has {own[0]} where the other has {others[0]}"
            if own != others:
                return f"{own[0]} differs"
        common = min(len(self.members), len(other.members))
        extra = self.members[common:] + other.members[common:]
        return f"only one has {extra[0][0]}" if extra else ""


@cython.final
@cython.cclass
class OdrChecker:
    """Operands that name metadata are passed as they stand in a record: an id plus one."""

    state: LinkState
    first_definitions: dict[bytes, Definition]
    reported: set[bytes]

    def __init__(self, state: LinkState) -> None:
        self.state = state
        self.first_definitions = {}
        self.reported = set()

    @cython.cfunc
    def check(self, row: int64_t) -> None:
        nodes = self.state.module.nodes
        identifier = self.text(nodes.get(row, DI_TYPE_IDENTIFIER))
        file = nodes.get(row, DI_TYPE_FILE)
        path = printable(self.text(nodes.get(file - 1, DI_FILE_NAME))) if file else "an unknown file"
        place = f"{path}:{nodes.get(row, DI_TYPE_LINE)} ({self.state.file_name()})"
        definition = Definition(place, self.number(nodes.get(row, DI_TYPE_SIZE)), self.members(row))
        first = self.first_definitions.setdefault(identifier, definition)
        if identifier not in self.reported and (difference := first.difference_from(definition)):
            self.reported.add(identifier)
            name = printable(self.text(nodes.get(row, DI_TYPE_NAME)) or identifier)
            self.state.diagnostics.warnings.append(
                f"type '{name}' has two definitions, at {first.place} and at {place}: {difference}"
            )

    @cython.cfunc
    def text(self, operand: int64_t) -> bytes:
        module = self.state.module
        return to_bytes(string_at(module.place.stream, module.nodes, operand - 1)) if operand else b""

    @cython.cfunc
    def number(self, operand: int64_t) -> int:
        """A size or offset that is worked out at run time counts as zero."""
        module = self.state.module
        if not operand or module.nodes.codes.get(operand - 1) != METADATA_VALUE:
            return 0
        return module.integer(module.nodes.get(operand - 1, WRAPPED_VALUE)) or 0

    @cython.cfunc
    def members(self, row: int64_t) -> list[tuple[object, ...]]:
        nodes = self.state.module.nodes
        elements = nodes.get(row, DI_TYPE_ELEMENTS) - 1
        members: list[tuple[object, ...]] = []
        for index in range(nodes.count(elements) if elements >= 0 else 0):
            element = nodes.get(elements, index) - 1
            code = nodes.codes.get(element) if element >= 0 else 0
            if code == METADATA_ENUMERATOR:
                name = printable(self.text(nodes.get(element, DI_ENUMERATOR_NAME)))
                members.append((f"enumerator '{name}'", signed(nodes.get(element, DI_ENUMERATOR_VALUE))))
            elif code == METADATA_DERIVED_TYPE and not nodes.get(element, DI_TYPE_FLAGS) & DI_FLAG_STATIC_MEMBER:
                if nodes.get(element, DI_TYPE_TAG) in (DW_TAG_MEMBER, DW_TAG_INHERITANCE):
                    members.append(self.data_member(element))
        return members

    @cython.cfunc
    def data_member(self, row: int64_t) -> tuple[object, ...]:
        nodes = self.state.module.nodes
        is_base: cython.bint = nodes.get(row, DI_TYPE_TAG) == DW_TAG_INHERITANCE
        name = "a base class" if is_base else f"member '{printable(self.text(nodes.get(row, DI_TYPE_NAME)))}'"
        offset, size = self.number(nodes.get(row, DI_TYPE_OFFSET)), self.number(nodes.get(row, DI_TYPE_SIZE))
        return name, offset, size, self.spelling(nodes.get(row, DI_TYPE_BASE))

    @cython.cfunc
    def spelling(self, operand: int64_t) -> list[object]:
        """Describe a type, without its aliases and qualifiers."""
        nodes = self.state.module.nodes
        parts: list[object] = []
        for _ in range(TYPE_DEPTH):
            code = nodes.codes.get(operand - 1) if operand else 0
            if code not in (METADATA_BASIC_TYPE, METADATA_DERIVED_TYPE, METADATA_COMPOSITE_TYPE):
                break
            tag = nodes.get(operand - 1, DI_TYPE_TAG)
            if code != METADATA_DERIVED_TYPE and tag != DW_TAG_ARRAY_TYPE:
                # Some modules leave out a class's identifier, and some the arguments in its name.
                return [*parts, self.text(nodes.get(operand - 1, DI_TYPE_NAME)).partition(b"<")[0]]
            if tag not in (DW_TAG_TYPEDEF, DW_TAG_TEMPLATE_ALIAS, DW_TAG_CONST_TYPE, DW_TAG_VOLATILE_TYPE):
                parts.append(tag)
            operand = nodes.get(operand - 1, DI_TYPE_BASE)
        return parts
