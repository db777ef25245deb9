"""Turning bitcode into native objects: one for all the modules of full LTO, and one for each of ThinLTO."""

from __future__ import annotations

import os

import xxhash

from ferrule.core.errors import Diagnostics, FerruleError, file_error
from ferrule.core.inputs import InputFiles, Source
from ferrule.core.outputs import Outputs
from ferrule.formats.bitcode.container import CURRENT_LLVM
from ferrule.ir.lto.bitcode_file import BitcodeFile
from ferrule.ir.lto.cache import claim_pruning, entries_by_inode, prune
from ferrule.ir.lto.library import advice, find_library
from ferrule.ir.lto.plan import Plan, Settings
from ferrule.ir.lto.process import UNUSABLE_LIBRARY, Child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

# Stripping, folding and ordering work on sections, and safe folding needs to know whose address matters.
SECTION_FLAGS = ("-function-sections", "-data-sections", "-addrsig")
NO_VECTORS = ("-vectorize-loops=false", "-interleave-loops=false")  # as in the compiler, below this level
USUAL_LEVEL = 2
FILES_SHOWN = 3


class GeneratedObject:
    def __init__(self, source: Source, number: int) -> None:
        self.source = source  # under the name of its module
        self.number = number  # 0 for that of full LTO
        self.cache_entry = ""  # a file with the same bytes
        self.stages: dict[str, memoryview] = {}  # the module on its way, by the end of a file name


def generate_objects(plan: Plan, settings: Settings, diagnostics: Diagnostics) -> list[GeneratedObject]:
    majors = (file.producer.partition(b".")[0] for file in plan.files)
    version = max([CURRENT_LLVM, *(int(major) for major in majors if major.isdigit())])
    return run_backend(lambda: Backend(plan, settings, diagnostics), settings, version)


def with_symbol_table(source: Source, library: str | None) -> Source:
    """For bitcode from a tool that writes none, as the IR linker does, or from an old LLVM."""
    settings = Settings()
    settings.library, settings.library_flag = library, "the linker's flag for libLTO"
    return run_backend(lambda: Rewriter(source, settings), settings, CURRENT_LLVM)[0].source


def run_backend(prepare: Callable[[], Backend], settings: Settings, version: int) -> list[GeneratedObject]:
    """The child loads libLTO while the modules are merged."""
    try:
        with Child(find_library(settings, version), version) as child, prepare() as backend:
            status, message = child.run(backend.job(), backend.modules())
            if status == UNUSABLE_LIBRARY:
                raise FerruleError(f"cannot use libLTO: {message}; {advice(settings, version)}")
            backend.report(status, message)
            return backend.collect()
    except OSError as error:
        raise file_error("use", error.filename or "a process for LTO", error) from error


class Backend:
    """The child's results appear in a folder that lasts for a `with` block."""

    def __init__(self, plan: Plan, settings: Settings, diagnostics: Diagnostics) -> None:
        self.plan, self.settings, self.diagnostics = plan, settings, diagnostics
        self.full, self.thin = plan.partition(all_full=settings.profiles_by_context())
        self.sources = [Source(self.merged(), settings.merged_name), *(file.source for file in self.thin)]
        self.cache = settings.cache_folder if self.thin and not settings.keeps_stages else None
        code_level = max(settings.level, USUAL_LEVEL) if settings.code_level is None else settings.code_level
        self.code_flags = [f"-O{code_level}"] if code_level != settings.level else []
        self.prunes = False
        # Within the cache, libLTO can link its entries instead of copying them.
        parent = self.cache or os.environ.get("TMPDIR") or "/tmp"
        self.folder = os.path.join(parent, f".ferrule-lto-{os.urandom(8).hex()}")

    def merged(self) -> memoryview:
        if not self.full:
            return memoryview(b"")
        from ferrule.ir.lto.merge import merge

        return memoryview(merge(self.full, self.plan, self.settings.jobs, self.diagnostics))

    def __enter__(self) -> Backend:
        if self.cache:
            os.makedirs(self.cache, exist_ok=True)
            self.prunes = claim_pruning(self.cache, self.settings.cache_policy)
        os.mkdir(self.folder, 0o700)
        return self

    def __exit__(self, *exception: object) -> None:
        for name in os.listdir(self.folder):
            os.unlink(os.path.join(self.folder, name))
        os.rmdir(self.folder)

    def job(self) -> dict[str, object]:
        settings = self.settings
        flags = [f"-O{settings.level}", *SECTION_FLAGS, *NO_VECTORS * (settings.level < USUAL_LEVEL)]
        flags += [f"-threads={settings.jobs}"] if settings.jobs else []
        preserved, hidden = self.plan.divide_names([self.full, *([file] for file in self.thin)])
        return {
            "folder": self.folder,
            # Members of archives may share a name.
            "names": [os.fsencode(f"{source} #{number}") for number, source in enumerate(self.sources)],
            "preserved": sorted(preserved),
            "hidden": list(hidden),
            "outside_merged": self.outside_merged(),
            "flags": list(map(os.fsencode, flags + settings.llvm_flags)),
            "code_flags": list(map(os.fsencode, self.code_flags)),
            "cpu": os.fsencode(settings.cpu),
            "pic": settings.position_independent,
            "cache": os.fsencode(self.cache or ""),
            "keeps_stages": settings.keeps_stages,
        }

    def outside_merged(self) -> list[bytes]:
        """The merged module may have copies of these to inline, and libLTO would complain of preserving those."""
        full, prevailing = set(self.full), self.plan.prevailing
        return list({each.name for file in full for each in file.symbols if prevailing.get(each.name) not in full})

    def modules(self) -> Iterator[memoryview | bytearray]:
        """libLTO's cache keys leave out LLVM's flags, but hold each module's hash. So the flags are mixed into that."""
        flags = self.settings.llvm_flags + self.code_flags
        salt = xxhash.xxh3_128_intdigest(repr(flags).encode())
        yield self.sources[0].data
        yield from (file.with_salted_hash(salt) if flags else file.source.data for file in self.thin)

    def report(self, status: int, message: str) -> None:
        if status:
            is_merged_done = not self.full or os.path.exists(os.path.join(self.folder, "0.o"))
            suspects = (self.thin or self.full) if is_merged_done else self.full
            raise FerruleError(f"{list_files(suspects)}: libLTO failed: {message or f'status {status}'}")
        if self.settings.notes is not None and message and "warning" not in message:
            self.settings.notes.append(message)  # what a flag asked LLVM to print
        elif message:
            self.diagnostics.warnings.append(f"libLTO: {message}")

    def collect(self) -> list[GeneratedObject]:
        files, objects = InputFiles(), {}
        for number in range(not self.sources[0].data, len(self.sources)):
            data, module = files.open(os.path.join(self.folder, f"{number}.o")).data, self.sources[number]
            objects[number] = GeneratedObject(Source(data, module.path, module.member), number)
        for name in sorted(os.listdir(self.folder)) if self.settings.keeps_stages else ():
            if (parts := name.partition("."))[0].isdecimal() and name.endswith(".bc"):
                objects[int(parts[0])].stages[parts[2]] = files.open(os.path.join(self.folder, name)).data
        if self.cache:
            entries = entries_by_inode(self.cache)
            for number, each in objects.items():
                each.cache_entry = entries.get(os.stat(os.path.join(self.folder, f"{number}.o")).st_ino, "")
        if self.cache and self.prunes:
            prune(self.cache, self.settings.cache_policy)
        return list(objects.values())


class Rewriter(Backend):
    def __init__(self, source: Source, settings: Settings) -> None:
        super().__init__(Plan([]), settings, Diagnostics())
        self.sources = [source]

    def job(self) -> dict[str, object]:
        return super().job() | {"only_rewrites": True}

    def report(self, status: int, message: str) -> None:
        if status:
            raise FerruleError(f"libLTO cannot read the bitcode: {message or f'status {status}'}")


def list_files(files: list[BitcodeFile]) -> str:
    names = ", ".join(str(file.source) for file in files[:FILES_SHOWN])
    return names + (f" and {len(files) - FILES_SHOWN} more" if len(files) > FILES_SHOWN else "")


class SavedFiles:
    """What LTO adds to a link's outputs. A name that is taken, as by an earlier round or slice, gets a number."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.taken = {file.path for file in outputs.files}

    def write(self, path: str, data: memoryview, twin: str = "") -> str:
        """Return the path that it gets. If a file has the same bytes, the two share them where the host allows."""
        if path in self.taken:
            stem, suffix = os.path.splitext(path)
            path = f"{stem}.{len(self.taken)}{suffix}"
        self.taken.add(path)
        self.outputs.write(path, data)
        if twin:
            temporary = self.outputs.files[-1].temporary
            try:
                os.link(twin, f"{temporary}.link")
                os.replace(f"{temporary}.link", temporary)
            except OSError:
                pass
        return path

    def last_time(self) -> int:
        """Return when the latest file was modified."""
        return int(os.path.getmtime(self.outputs.files[-1].temporary))

    def write_stages(self, generated: GeneratedObject, output: str) -> None:
        """As with lld, those of a loose thin module lie beside it."""
        is_loose = generated.number and not generated.source.member
        for suffix, data in generated.stages.items():
            self.write(f"{generated.source.path if is_loose else f'{output}.{generated.number}'}.{suffix}", data)
