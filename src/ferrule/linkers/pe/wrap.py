"""/WRAP:f sends each use of `f` to `__wrap_f`, and each use of `__real_f` to `f`."""

from __future__ import annotations

from ferrule.formats.coff.short_import import IMPORT_PREFIX
from ferrule.linkers.pe.references import redirect_references
from ferrule.linkers.pe.state import Link
from ferrule.linkers.pe.symbols import LAZY


def request_wrappers(link: Link) -> None:
    symbols = link.symbols
    for name in link.options.wrapped_symbols:
        original, real = symbols.find(link.c_name(name)), symbols.find(link.c_name(b"__real_" + name))
        if real and not symbols.alias[real]:  # a weak reference loads nothing
            symbols.refer_to(symbols.named(link.c_name(name)))
        if original and symbols.kind[original] != LAZY:
            symbols.refer_to(symbols.named(link.c_name(b"__wrap_" + name)))


def apply_wrappers(link: Link) -> None:
    symbols = link.symbols
    redirections, slots = {}, {}
    for name in link.options.wrapped_symbols:
        original, wrapper = symbols.find(link.c_name(name)), symbols.find(link.c_name(b"__wrap_" + name))
        if (real := symbols.find(link.c_name(b"__real_" + name))) and original and symbols.kind[original] != LAZY:
            redirections[real] = original
        if original and wrapper:
            redirections[original] = wrapper
        slot = symbols.find(IMPORT_PREFIX + link.c_name(name))
        if slot and wrapper and symbols.kind[slot] != LAZY:  # for the callers that use dllimport
            slots[slot] = link.label(link.add_pointer(wrapper))
    redirect_references(link, redirections, link.input_objects())
    # A GNU import library's own thunk must still jump through the true slot.
    definers = {symbols.file[slot] for slot in slots}
    redirect_references(link, slots, [file for file in link.input_objects() if file.number not in definers])
