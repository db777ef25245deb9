"""The first half of full LTO: making one module of many, under the native linker's resolution."""

from __future__ import annotations

from ferrule.core.errors import Diagnostics
from ferrule.core.threads import SMALLEST_THREADED, Workers
from ferrule.formats.bitcode.constants import WEAK_ANY
from ferrule.formats.bitcode.global_values import DSO_LOCAL, LINKAGE
from ferrule.formats.bitcode.writer import BitWriter, MemoryFile
from ferrule.ir.link import assign_numbers, merge_modules
from ferrule.ir.load import Loader
from ferrule.ir.lto.bitcode_file import BitcodeFile
from ferrule.ir.lto.plan import Plan
from ferrule.ir.module_flags import Flag, ModuleFlags
from ferrule.ir.options import Input, Options, Resolution
from ferrule.ir.program import Program
from ferrule.ir.state import LinkState
from ferrule.ir.write import write_module


class MixedModuleFlags(ModuleFlags):
    """Modules compiled for the two kinds of LTO disagree on how they were written, which no longer matters."""

    def merged(self, old: Flag, new: Flag) -> Flag:
        return old if self.shown(old.name) in ("'EnableSplitLTOUnit'", "'UnifiedLTO'") else super().merged(old, new)


def merge(files: list[BitcodeFile], plan: Plan, threads: int | None, diagnostics: Diagnostics) -> bytearray:
    options = Options()
    options.unique_debug_types = True
    loader, resolution = Loader(options), Resolution()
    inputs, interposed, final = [], [], []
    for file in files:
        modules = loader.modules(file.source)
        inputs += [Input(module) for module in modules]
        for symbol in file.symbols:
            if symbol.is_defined and symbol.ir_name and plan.prevailing.get(symbol.name) is file:
                resolution.prevailing[symbol.ir_name] = modules[symbol.module]
                interposed += [symbol.ir_name] if symbol.name in plan.interposed else []
                final += [symbol.ir_name] if symbol.name in plan.final else []
            elif symbol.name in plan.interposed:
                resolution.opaque.add(symbol.ir_name)

    size = sum(len(file.source.data) for file in files)
    workers = Workers(threads if size >= SMALLEST_THREADED else 1)
    program = Program(LinkState(options, diagnostics, resolution), size)
    program.flags = MixedModuleFlags(program.metadata)
    merge_modules(program, inputs, workers)
    for name in interposed:  # the optimiser assumes nothing about a weak definition
        program.symbols.rows[program.symbols.owners[program.symbols.name_id(name)], LINKAGE] = WEAK_ANY
    for name in final:
        program.symbols.rows[program.symbols.owners[program.symbols.name_id(name)], DSO_LOCAL] = 1
    output = MemoryFile()
    write_module(BitWriter(program.state.arena, output), assign_numbers(program), workers)
    return output.data
