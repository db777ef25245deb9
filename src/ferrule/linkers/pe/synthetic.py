"""Giving the linker's own sections their relocations from compiled code, for those that have thousands."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.formats.coff.object import append_relocation
from ferrule.linkers.pe.input_object import SyntheticObject


@cython.cfunc
@cython.nogil
def add_relocation(file: SyntheticObject, offset: int64_t, kind: int64_t, symbol: int64_t) -> None:
    """Add one to the object's last section."""
    append_relocation(file.data, offset, file.symbol_ids.size, kind)
    file.symbol_ids.append(symbol)
    file.sections.relocation_count.add(file.end_section - 1, 1)
    file.sections.file_data.set(file.number, file.data.span())
