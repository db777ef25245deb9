"""The first half of full LTO: making one module of many, under the native linker's resolution."""

from __future__ import annotations

from ferrule.core.errors import Diagnostics
from ferrule.core.threads import SMALLEST_THREADED, Workers
from ferrule.formats.bitcode.constants import WEAK_ANY
from ferrule.formats.bitcode.global_values import DSO_LOCAL, LINKAGE
from ferrule.formats.bitcode.writer import BitWriter, MemoryFile
from ferrule.ir.link import assign_numbers, merge_modules
from ferrule.ir.load import Loader
from ferrule.ir.lto.bitcode_file import CODE_MODEL_FLAG, CODE_MODELS, BitcodeFile
from ferrule.ir.lto.plan import Plan, Settings
from ferrule.ir.metadata import TAG_BITS
from ferrule.ir.module_flags import OVERRIDE, Flag, ModuleFlags
from ferrule.ir.options import Input, Options, Resolution
from ferrule.ir.program import Program
from ferrule.ir.state import LinkState
from ferrule.ir.write import write_module

# Modules compiled for the two kinds disagree on how they were written, which no longer matters.
FLAGS_OF_THE_KIND_OF_LTO = (b"EnableSplitLTOUnit", b"UnifiedLTO")
# Thin modules may differ in these, so the choice that assumes less about distances serves both.
SAFER_FOR_BOTH = {CODE_MODEL_FLAG: max, b"Large Data Threshold": min}


class MixedModuleFlags(ModuleFlags):
    def merged(self, old: Flag, new: Flag) -> Flag:
        name = self.metadata.strings[old.name >> TAG_BITS]
        if name in SAFER_FOR_BOTH and old.behaviour != OVERRIDE:
            return SAFER_FOR_BOTH[name](old, new, key=self.unsigned)
        return old if name in (*SAFER_FOR_BOTH, *FLAGS_OF_THE_KIND_OF_LTO) else super().merged(old, new)


def merge(files: list[BitcodeFile], plan: Plan, settings: Settings, diagnostics: Diagnostics) -> bytearray:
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
    workers = Workers(settings.jobs if size >= SMALLEST_THREADED else 1)
    program = Program(LinkState(options, diagnostics, resolution), size)
    program.flags = MixedModuleFlags(program.metadata)
    if (model := settings.value_of("code-model")) in CODE_MODELS:  # libLTO checks the flag, but obeys only the module
        program.flags.impose(CODE_MODEL_FLAG, CODE_MODELS.index(model))
    merge_modules(program, inputs, workers)
    for name in interposed:  # the optimiser assumes nothing about a weak definition
        program.symbols.rows[program.symbols.owners[program.symbols.name_id(name)], LINKAGE] = WEAK_ANY
    for name in final:
        program.symbols.rows[program.symbols.owners[program.symbols.name_id(name)], DSO_LOCAL] = 1
    output = MemoryFile()
    write_module(BitWriter(program.state.arena, output), assign_numbers(program), workers)
    return output.data
