"""What LLVM does for the linker, through llvmlite: reading text, upgrading old bitcode, and printing text.

LLVM ends the process on some bad inputs, so each conversion runs in a child. It is forked once llvmlite is loaded,
and at times when the link has no other thread.
"""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.formats.bitcode.container import is_bitcode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

STANDARD_ERROR = 2
# A string in IR may hold any byte, but llvmlite takes only Unicode. This gives the others as the IR's own escapes.
BYTE_ESCAPES = {0xDC00 + byte: f"\\{byte:02X}" for byte in range(0x80, 0x100)}


def to_current_bitcode(source: Source, *, verify: bool) -> Source:
    is_text = not is_bitcode(source.data)
    text = decoded(source) if is_text else ""
    llvm = load_llvm(f"{source}: reading {'IR text' if is_text else 'bitcode that is not from LLVM 22'}")

    def convert() -> bytes:
        module = llvm.parse_assembly(text) if is_text else llvm.parse_bitcode(bytes(source.data))
        if verify:
            module.verify()
        return bytes(module.as_bitcode())

    return Source(memoryview(in_child(convert, str(source))), source.path, source.member)


def decoded(source: Source) -> str:
    import webencodings

    try:
        text: str = webencodings.decode(bytes(source.data), webencodings.UTF8, errors="surrogateescape")[0]
    except UnicodeError as error:
        raise FerruleError(f"{source}: {error}") from error
    if "\0" in text:
        raise FerruleError(f"{source}: neither bitcode, IR text nor an archive")
    return text.translate(BYTE_ESCAPES)


def to_text(bitcode: bytes | bytearray, name: str, *, verify: bool) -> bytes:
    llvm = load_llvm("writing IR text")

    def convert() -> bytes:
        module = llvm.parse_bitcode(bytes(bitcode))
        module.name = name
        if verify:
            module.verify()
        return str(module).encode()

    return in_child(convert, "the linked module")


def load_llvm(purpose: str) -> Any:
    try:
        import llvmlite.binding
    except (ImportError, OSError) as error:
        raise FerruleError(f"{purpose} needs llvmlite: pip install 'ferrule[ir]'") from error
    return llvmlite.binding


def in_child(task: Callable[[], bytes], subject: str) -> bytes:
    import tempfile

    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as messages:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(messages.fileno(), STANDARD_ERROR)
                result.write(task())
                result.flush()
                os._exit(0)
            except Exception as error:
                os.write(STANDARD_ERROR, str(error).encode())
            finally:
                os._exit(1)
        failed = os.waitpid(child, 0)[1]
        result.seek(0)
        messages.seek(0)
        if not failed:
            return result.read()
        cause = messages.read().decode(errors="replace").strip() or "LLVM could not read it"
    cause = cause.removeprefix("LLVM IR parsing error\n<string>:").removeprefix("LLVM bitcode parsing error\n")
    raise FerruleError(f"{subject}:{'' if cause[:1].isdigit() else ' '}{cause}")
