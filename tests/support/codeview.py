"""Objects with CodeView records that a test spells out."""

import struct

from tests.support.windows import assemble


def record(kind, body):
    return struct.pack("<HH", len(body) + 2, kind) + body


def with_codeview(name, *, types=b"", symbols=b"", code=""):
    def section(title, data):
        return f'.section {title},"dr"\n.long 4\n.byte {",".join(map(str, data))}\n'

    subsection = struct.pack("<II", 0xF1, len(symbols)) + symbols + bytes(-len(symbols) % 4)
    return assemble(name, code + (section(".debug$T", types) if types else "") + section(".debug$S", subsection))
