"""Merging module flags.

A flag is a node of three operands: a behaviour, a name and a value. The behaviour says what happens when two modules
both have the flag.
"""

from __future__ import annotations

from ferrule.core.errors import FormatError
from ferrule.core.names import printable
from ferrule.formats.bitcode import constants as codes
from ferrule.formats.bitcode.module import WORD_RANGE, signed, signed_operand
from ferrule.ir.errors import LinkError
from ferrule.ir.metadata import NODE, STRING, TAG_BITS, TAG_MASK, Metadata

NAME = b"llvm.module.flags"
ERROR, WARNING, REQUIRE, OVERRIDE, APPEND, APPEND_UNIQUE, MAX, MIN = range(1, 9)
FLAG_BITS = 32


class Flag:
    """`kind`, `name` and `value` are references to the operands."""

    def __init__(self, node: int, operands: list[int], behaviour: int, file: str) -> None:
        self.node = node  # zero once the flag has changed
        self.kind, self.name, self.value = operands
        self.behaviour = behaviour
        self.file = file
        self.elements: list[int] | None = None  # of a value that has been appended to
        self.present: set[int] = set()


class ModuleFlags:
    def __init__(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self.state = metadata.state
        self.flags: dict[int | tuple[int], Flag] = {}  # by name; a requirement is under its value, in a tuple
        self.requirements: list[Flag] = []

    def operands(self, reference: int, count: int | None = None) -> list[int]:
        code, operands = self.metadata.pool[reference >> TAG_BITS] if reference & TAG_MASK == NODE else (0, [])
        if code not in (codes.METADATA_NODE, codes.METADATA_DISTINCT_NODE) or count not in (None, len(operands)):
            raise FormatError("a module flag is malformed")
        return operands

    def number(self, reference: int) -> int | None:
        code, operands = self.metadata.pool[reference >> TAG_BITS] if reference & TAG_MASK == NODE else (0, [])
        if code != codes.METADATA_VALUE or not operands[1] & 1:
            return None
        code, operands = self.metadata.values.constants[operands[1] >> 1]
        return signed(operands[0]) if code == codes.CST_CODE_INTEGER else 0 if code == codes.CST_CODE_NULL else None

    def unsigned(self, flag: Flag) -> int:
        if (number := self.number(flag.value)) is None:
            raise FormatError(f"module flag {self.shown(flag.name)} needs a number")
        return number % WORD_RANGE

    def shown(self, reference: int) -> str:
        if reference & TAG_MASK == STRING:
            return f"'{printable(self.metadata.strings[reference >> TAG_BITS])}'"
        number = self.number(reference)
        return "a node" if number is None else str(number)

    def make_node(self, operands: list[int], *, distinct: bool = False) -> int:
        code = codes.METADATA_DISTINCT_NODE if distinct else codes.METADATA_NODE
        return self.metadata.pool.make(code, operands, shared=not distinct) << TAG_BITS | NODE

    def parse(self, node: int) -> Flag:
        operands = self.operands(node, 3)
        behaviour = self.number(operands[0])
        if behaviour is None or not ERROR <= behaviour <= MIN or operands[1] & TAG_MASK != STRING:
            raise FormatError("a module flag is malformed")
        return Flag(node, operands, behaviour, self.state.file_name())

    def add_module(self, nodes: list[int]) -> None:
        if nodes == [flag.node for flag in self.flags.values() if flag.behaviour not in (APPEND, APPEND_UNIQUE)]:
            if len(nodes) == len(self.flags):
                return  # the usual case, which changes nothing
        is_first = not self.flags
        on_both_sides = set()
        for flag in map(self.parse, nodes):
            key = (flag.value,) if flag.behaviour == REQUIRE else flag.name
            known = self.flags.setdefault(key, flag)
            if flag.behaviour == REQUIRE:
                self.requirements += [flag] * (known is flag)
            elif known is not flag:
                on_both_sides.add(key)
                self.flags[key] = self.merged(known, flag)
        for key, flag in self.flags.items():
            if flag.behaviour == MIN and not is_first and key not in on_both_sides:
                self.set_to_zero(flag)
        for requirement in self.requirements:
            self.check(requirement)

    def merged(self, old: Flag, new: Flag) -> Flag:
        behaviours = {old.behaviour, new.behaviour}
        if OVERRIDE in behaviours and len(behaviours) > 1:
            return old if old.behaviour == OVERRIDE else new
        if len(behaviours) > 1 and behaviours not in ({WARNING, MIN}, {WARNING, MAX}):
            raise LinkError(f"module flag {self.shown(old.name)} is merged differently in {old.file} and in {new.file}")
        if old.value != new.value and behaviours & {ERROR, OVERRIDE, WARNING}:
            message = f"module flag {self.shown(old.name)} is {self.shown(old.value)} in {old.file}"
            message += f" and {self.shown(new.value)} in {new.file}"
            if WARNING not in behaviours:
                raise LinkError(message)
            self.state.diagnostics.warnings.append(message)
        if behaviours & {MIN, MAX}:
            winner = (min if MIN in behaviours else max)(old, new, key=self.unsigned)
            ruler = new if old.behaviour == WARNING else old
            if winner is ruler:
                return winner
            return Flag(0, [ruler.kind, old.name, winner.value], ruler.behaviour, winner.file)
        if behaviours & {APPEND, APPEND_UNIQUE}:
            self.append(old, self.operands(new.value))
        return old

    def append(self, flag: Flag, elements: list[int]) -> None:
        if flag.elements is None:
            flag.node, flag.elements = 0, self.operands(flag.value)
            flag.present = set(flag.elements)
        for element in elements:
            if flag.behaviour == APPEND or element not in flag.present:
                flag.elements.append(element)
                flag.present.add(element)

    def set_to_zero(self, flag: Flag) -> None:
        """A module that lacks a flag counts as having the least value."""
        if self.unsigned(flag):
            of_type = self.metadata.pool[flag.value >> TAG_BITS][1][0]
            flag.node, flag.value = 0, self.make_number(0, of_type)

    def make_number(self, number: int, of_type: int) -> int:
        code, operands = (codes.CST_CODE_INTEGER, [signed_operand(number)]) if number else (codes.CST_CODE_NULL, [])
        constant = self.metadata.values.make_constant(code, operands, of_type)
        return self.metadata.pool.make(codes.METADATA_VALUE, [of_type, constant]) << TAG_BITS | NODE

    def impose(self, name: bytes, number: int) -> None:
        """Set a flag, whatever the modules say."""
        of_type = self.metadata.values.types.pool.make(codes.TYPE_CODE_INTEGER, [FLAG_BITS])
        kind, key = self.make_number(OVERRIDE, of_type), self.metadata.make_string(name)
        self.flags[key] = Flag(0, [kind, key, self.make_number(number, of_type)], OVERRIDE, "the command line")

    def check(self, requirement: Flag) -> None:
        name, value = self.operands(requirement.value, 2)
        flag = self.flags.get(name)
        if flag is None or flag.value != value:
            found = f"it is {self.shown(flag.value)} in {flag.file}" if flag else "it is not set"
            raise LinkError(
                f"{requirement.file} needs module flag {self.shown(name)} to be {self.shown(value)}, but {found}"
            )

    def nodes(self) -> list[int]:
        return [flag.node or self.rebuilt(flag) for flag in self.flags.values()]

    def rebuilt(self, flag: Flag) -> int:
        if flag.elements is None:
            return self.make_node([flag.kind, flag.name, flag.value])
        return self.make_node([flag.kind, flag.name, self.make_node(flag.elements, distinct=True)], distinct=True)
