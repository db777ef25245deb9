"""The IR linker's passes."""

from __future__ import annotations

from ferrule.core.arena import Arena
from ferrule.core.errors import Diagnostics
from ferrule.core.inputs import Source
from ferrule.core.outputs import OutputFile, Outputs
from ferrule.core.threads import SMALLEST_THREADED, Workers
from ferrule.core.timing import Timings
from ferrule.formats.archive.reader import is_archive
from ferrule.formats.bitcode.module import Module
from ferrule.formats.bitcode.writer import BitWriter, MemoryFile
from ferrule.ir.errors import Reading
from ferrule.ir.load import Loader
from ferrule.ir.numbering import Numbering
from ferrule.ir.options import STANDARD_STREAM, Input, Options, Resolution
from ferrule.ir.program import Program
from ferrule.ir.state import LinkState
from ferrule.ir.write import MODULE_NAME, write_module

SMALLEST_THREADED_MODULE = 32 << 10  # on average; threads spend longer handing smaller ones over than they save


class LinkResult:
    def __init__(self) -> None:
        self.timings = Timings()
        self.data: bytes | bytearray = b""  # the output, if it is meant for standard output
        self.memory: object = None  # a command saves time by never freeing it


def link(options: Options, diagnostics: Diagnostics) -> LinkResult:
    result = LinkResult()
    loader = Loader(options)
    with Outputs() as outputs:
        is_streamed = options.output != STANDARD_STREAM and not options.writes_text
        file = outputs.create(options.output) if is_streamed else MemoryFile()
        try:
            inputs = result.timings.run(load_inputs, loader, diagnostics)
            result.memory = link_modules(inputs, file, options, diagnostics, timings=result.timings), loader
        finally:
            loader.files.check_unchanged()
        if isinstance(file, MemoryFile):
            result.data = result.timings.run(print_module, file, options) if options.writes_text else file.data
            if options.output != STANDARD_STREAM:
                outputs.write(options.output, memoryview(result.data))
                result.data = b""
        outputs.commit()
    return result


def link_modules(
    inputs: list[Input],
    file: OutputFile | MemoryFile,
    options: Options,
    diagnostics: Diagnostics,
    *,
    resolution: Resolution | None = None,
    timings: Timings | None = None,
) -> Numbering:
    """Link modules that are already open, and write the bitcode."""
    run = (timings or Timings()).run
    size = sum(len(current.place.source.data) for current in inputs)
    workers = Workers(options.threads if size >= max(SMALLEST_THREADED, SMALLEST_THREADED_MODULE * len(inputs)) else 1)
    program = Program(LinkState(options, diagnostics, resolution), size)
    run(merge_modules, program, inputs, workers)
    numbering = run(assign_numbers, program)
    run(write_module, BitWriter(program.state.arena, file), numbering, workers)
    return numbering


def load_inputs(loader: Loader, diagnostics: Diagnostics) -> list[Input]:
    """As in llvm-link, the first file of each list is linked whole, and is never internalised."""
    options = loader.options
    inputs = []
    for paths, overrides in ((options.inputs, False), (options.overriding_inputs, True)):
        for number, path in enumerate(paths):
            source = loader.open(path)
            diagnostics.loaded.append(source)
            if is_archive(source.data):
                source = link_archive(source, loader, diagnostics)
            only_needed, internalize = number > 0 and options.only_needed, number > 0 and options.internalize
            for place in loader.modules(source):
                inputs.append(Input(place, only_needed=only_needed, overrides=overrides, internalize=internalize))
    return inputs


def link_archive(source: Source, loader: Loader, diagnostics: Diagnostics) -> Source:
    """An archive stands for the module that linking all its members gives."""
    file = MemoryFile()
    link_modules([Input(place) for place in loader.members(source)], file, loader.options, diagnostics)
    return Source(memoryview(file.data), source.path)


class Merger:
    """Threads read modules ahead, and each is added in its turn."""

    def __init__(self, program: Program, largest_input: int) -> None:
        self.program = program
        self.module = Module(Arena())  # of its own, to be freed before the output is written
        self.module.nodes.expect(largest_input)

    def prepare(self, current: Input) -> None:
        with Reading(current.place.source):
            self.module.read(current.place)

    def commit(self, current: Input) -> None:
        with Reading(current.place.source):
            self.program.add_module(current, self.module)

    def finish(self, current: Input) -> None:
        current.place.release()


def merge_modules(program: Program, inputs: list[Input], workers: Workers) -> None:
    largest = max((len(current.place.source.data) for current in inputs), default=0)
    workers.pipeline(inputs, lambda: Merger(program, largest))
    program.finish()


def assign_numbers(program: Program) -> Numbering:
    return Numbering(program)


def print_module(file: MemoryFile, options: Options) -> bytes:
    from ferrule.ir.convert import to_text

    return to_text(file.data, MODULE_NAME, verify=options.verify)
