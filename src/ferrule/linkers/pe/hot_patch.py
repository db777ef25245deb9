"""/FUNCTIONPADMIN: room before each function, where a patch can put a jump while the program runs."""

from __future__ import annotations

from ferrule.formats.codeview.compiler import is_hot_patchable
from ferrule.linkers.pe.groups import CODEVIEW_SYMBOLS
from ferrule.linkers.pe.input_object import InputObject
from ferrule.linkers.pe.state import Link

JUMP_SIZES = {4: 5, 8: 6}  # by the size of a pointer


def padding_by_object(link: Link) -> list[int]:
    size = link.options.function_padding or JUMP_SIZES[link.architecture.pointer_size]
    return [size if file.is_synthetic or was_compiled_for_it(file) else 0 for file in link.objects]


def was_compiled_for_it(file: InputObject) -> bool:
    """Other code may count on its sections being next to each other, and could not be patched safely anyway."""
    with file.source:
        return any(is_hot_patchable(file.sections.read(first)) for first in file.sections_in_role(CODEVIEW_SYMBOLS)[:1])
