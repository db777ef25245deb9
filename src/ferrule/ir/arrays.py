"""Variables with appending linkage, such as the list of constructors. Their elements are gathered and joined once."""

from __future__ import annotations

from ferrule.core.errors import FormatError
from ferrule.formats.bitcode import constants as codes
from ferrule.formats.bitcode import global_values as fields
from ferrule.formats.bitcode.module import NO_GLOBAL, signed_operand
from ferrule.ir.values import Values

STRUCTOR_LISTS = (b"llvm.global_ctors", b"llvm.global_dtors")
STRUCTOR_KEY = 2  # the member of an element that names the global on whose behalf it runs
USED_LIST = b"llvm.used"
MAX_UNLISTED = 1 << 20  # elements in a link that only a type counts, as in a `zeroinitializer`
MUST_MATCH = {
    fields.LINKAGE: "linkage",
    fields.IS_CONSTANT: "constness",
    fields.ALIGNMENT: "alignment",
    fields.VISIBILITY: "visibility",
    fields.ADDRESS_SPACE: "address space",
}


class Arrays:
    def __init__(self, values: Values) -> None:
        self.values = values
        self.symbols = values.symbols
        self.types = values.types
        self.elements: dict[int, list[int]] = {}  # handles, by symbol
        self.unlisted = 0

    def append(self, row: int, symbol: int) -> None:
        module = self.values.state.module
        if difference := self.difference(row, symbol):
            name = self.symbols.quoted(module.globals[row, fields.NAME])
            raise self.values.selection.conflict(f"appending variable {name} differs in {difference}", symbol)
        count, element_type = self.array_type(self.types.map(module.globals[row, fields.VALUE_TYPE]))
        code, operands = module.constants[module.globals[row, fields.CONTENT] - 1 - module.global_count]
        if code == codes.CST_CODE_AGGREGATE:
            added = [self.values.map(value) for value in self.wanted(self.symbols.name_of(symbol), operands)]
        elif code in (codes.CST_CODE_DATA, codes.CST_CODE_STRING, codes.CST_CODE_CSTRING):
            added = [self.scalar(bits, element_type) for bits in [*operands, 0][:count]]
        else:
            self.unlisted += count
            if count < 0 or self.unlisted > MAX_UNLISTED:
                raise FormatError(f"appending variables may have at most {MAX_UNLISTED:,} elements that are not listed")
            added = [self.values.make_constant(code, [], element_type)] * count
        self.elements.setdefault(symbol, []).extend(added)
        if code == codes.CST_CODE_AGGREGATE and self.symbols.name_of(symbol) == USED_LIST:
            for used in set(map(module.base_global, operands)) - {NO_GLOBAL}:
                self.symbols.is_pinned[self.values.symbols_of_rows[used]] = True

    def array_type(self, number: int) -> list[int]:
        code, operands = self.types.pool[number]
        if code != codes.TYPE_CODE_ARRAY:
            raise FormatError("a global with appending linkage is not an array")
        return operands

    def difference(self, row: int, symbol: int) -> str:
        old, new = self.symbols.rows, self.values.selection.rows
        for field, description in MUST_MATCH.items():
            if old[symbol, field] != new[row, field]:
                return description
        if [old[symbol, fields.UNNAMED_ADDR], new[row, fields.UNNAMED_ADDR]].count(codes.GLOBAL_UNNAMED_ADDR) == 1:
            return "unnamed_addr"
        if old[symbol, fields.SECTION] != self.values.vocabulary.section_numbers[new[row, fields.SECTION]]:
            return "section"
        new_type = self.types.map(new[row, fields.VALUE_TYPE])
        return "element type" * (self.array_type(old[symbol, fields.VALUE_TYPE])[1] != self.array_type(new_type)[1])

    def wanted(self, name: bytes, elements: list[int]) -> list[int]:
        return [value for value in elements if name not in STRUCTOR_LISTS or self.structor_is_needed(value)]

    def structor_is_needed(self, value: int) -> bool:
        """The constructor of a variable that lost to another module's copy must not run a second time."""
        module = self.values.state.module
        code, members = module.constants[value - module.global_count]
        if code != codes.CST_CODE_AGGREGATE or len(members) <= STRUCTOR_KEY:
            return True
        key = module.base_global(members[STRUCTOR_KEY])
        return key == NO_GLOBAL or self.values.selection.is_linked(key)

    def scalar(self, bits: int, of_type: int) -> int:
        code, operands = self.types.pool[of_type]
        if code != codes.TYPE_CODE_INTEGER:
            return self.values.make_constant(codes.CST_CODE_FLOAT, [bits], of_type)
        sign = 1 << (min(operands[0], 64) - 1)
        number = (bits + sign) % (2 * sign) - sign
        return self.values.make_constant(codes.CST_CODE_INTEGER, [signed_operand(number)], of_type)

    def join(self) -> None:
        rows = self.symbols.rows
        for symbol, elements in self.elements.items():
            if rows.is_appending(symbol):
                element_type = self.array_type(rows[symbol, fields.VALUE_TYPE])[1]
                of_type = self.types.pool.make(codes.TYPE_CODE_ARRAY, [len(elements), element_type])
                code = codes.CST_CODE_AGGREGATE if elements else codes.CST_CODE_NULL
                rows[symbol, fields.VALUE_TYPE] = of_type
                rows[symbol, fields.CONTENT] = self.values.make_constant(code, elements, of_type)
