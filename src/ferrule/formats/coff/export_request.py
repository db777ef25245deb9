"""A request to export something, as /EXPORT and .def files spell it: `name[=internal][,@ordinal][,attribute]...`"""

from __future__ import annotations

import os


class ExportRequest:
    def __init__(self, name: str | bytes, internal_name: str, origin: str) -> None:
        self.name = os.fsencode(name)  # what users of the DLL link against
        self.exported_name = self.name  # what the DLL's export table says
        is_forwarder = "." in internal_name
        self.symbol = b"" if is_forwarder else os.fsencode(internal_name) or self.name
        self.forwarded_to = os.fsencode(internal_name) if is_forwarder else b""
        self.origin = origin
        self.ordinal = 0
        self.hint = 0  # its ordinal, if that was given and not chosen by the linker
        self.is_decorated = False  # its names are symbols' as they stand, with no underscore to add for x86
        self.no_name = False
        self.is_data = False
        self.is_constant = False
        self.is_private = False  # left out of the import library

    def copy(self) -> ExportRequest:
        twin = object.__new__(ExportRequest)
        vars(twin).update(vars(self), hint=self.ordinal)
        return twin

    def export_as(self, name: str) -> None:
        self.exported_name = os.fsencode(name)

    def set_attribute(self, keyword: str) -> bool:
        """Return whether the keyword is one."""
        match keyword:
            case "NONAME":
                if not self.ordinal:
                    raise ValueError("NONAME needs an ordinal before it")
                self.no_name = True
            case "DATA":
                self.is_data = True
            case "CONSTANT":
                self.is_constant = True
            case "PRIVATE":
                self.is_private = True
            case _:
                return False
        return True

    def meaning(self) -> tuple[object, ...]:
        flags = self.no_name, self.is_data, self.is_constant, self.is_private
        return self.symbol, self.forwarded_to, self.exported_name, self.ordinal, flags


def parse_export(text: str, origin: str) -> ExportRequest:
    """Raises ValueError."""
    names, *attributes = text.split(",")
    name, equals, internal_name = names.partition("=")
    if not name or (equals and not internal_name):
        raise ValueError("a name is missing")
    export = ExportRequest(name, internal_name, origin)
    while attributes:
        attribute = attributes.pop(0)
        if attribute.startswith("@"):
            export.ordinal = parse_ordinal(attribute[1:])
        elif attribute.upper() == "EXPORTAS" and len(attributes) == 1 and attributes[0]:
            export.export_as(attributes.pop())
        elif not export.set_attribute(attribute.upper()):
            raise ValueError(f"unknown attribute '{attribute}'")
    return export


def parse_ordinal(text: str) -> int:
    if (ordinal := parse_number(text, 16)) == 0:
        raise ValueError("ordinals start at 1")
    return ordinal


def parse_number(text: str, bits: int, base: int = 0) -> int:
    """Read a number in C's notation, as Microsoft's tools do. Raises ValueError."""
    is_octal = base == 0 and text.startswith("0") and text.isdigit()
    try:
        value = int(text, 8 if is_octal else base)
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{text} does not fit in {bits} bits")
    return value
