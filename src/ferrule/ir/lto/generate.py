"""Turning bitcode into native objects: one for all the modules of full LTO, and one for each of ThinLTO."""

from __future__ import annotations

import os

import xxhash

from ferrule.core.errors import Diagnostics, FerruleError, file_error
from ferrule.core.inputs import InputFiles, Source
from ferrule.formats.bitcode.container import CURRENT_LLVM, major_version
from ferrule.ir.lto.bitcode_file import BitcodeFile
from ferrule.ir.lto.cache import WORK_PREFIX, claim_pruning, entries_by_inode, prune, remove_work_folder
from ferrule.ir.lto.library import advice, find_library
from ferrule.ir.lto.plan import Plan, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ferrule.ir.lto.receipt import Receipt

# Stripping, folding and ordering work on sections, and safe folding needs to know whose address matters.
SECTION_FLAGS = ("-function-sections", "-data-sections", "-addrsig")
NO_VECTORS = ("-vectorize-loops=false", "-interleave-loops=false")  # as in the compiler, below this level
USUAL_LEVEL = 2
FILES_SHOWN = 3


class GeneratedObject:
    def __init__(self, source: Source, number: int, cache_entry: str) -> None:
        self.source = source  # under the name of its module
        self.number = number  # 0 for that of full LTO
        self.cache_entry = cache_entry  # a file with the same bytes, if there is one
        self.stages: dict[str, memoryview] = {}  # the module on its way, by the end of a file name


def generate_objects(plan: Plan, settings: Settings, diagnostics: Diagnostics) -> list[GeneratedObject]:
    version = max([CURRENT_LLVM, *(major_version(file.producer) for file in plan.files)])
    return Backend(plan, settings, diagnostics).run(version)


def with_symbol_table(source: Source, library: str | None) -> Source:
    """For bitcode from a tool that writes none, as the IR linker does, or from an old LLVM."""
    settings = Settings()
    settings.library, settings.library_flag = library, "the linker's flag for libLTO"
    return Rewriter(source, settings).run(CURRENT_LLVM)[0].source


class Backend:
    """The child's results appear in a folder that lasts for a `with` block."""

    def __init__(self, plan: Plan, settings: Settings, diagnostics: Diagnostics) -> None:
        self.plan, self.settings, self.diagnostics = plan, settings, diagnostics
        self.full, self.thin = plan.partition(all_full=settings.needs_full_lto())
        self.sources = [Source(memoryview(b""), settings.merged_name), *(file.source for file in self.thin)]
        self.cache = settings.cache_folder if self.thin and not settings.keeps_stages else None
        code_level = max(settings.level, USUAL_LEVEL) if settings.code_level is None else settings.code_level
        self.code_flags = [f"-O{code_level}"] if code_level != settings.level else []
        # Within the cache, libLTO can link its entries instead of copying them.
        parent = self.cache or os.environ.get("TMPDIR") or "/tmp"
        self.folder = os.path.join(parent, WORK_PREFIX + os.urandom(8).hex())

    def run(self, version: int) -> list[GeneratedObject]:
        library = find_library(self.settings, version)
        try:
            if self.cache:
                return self.run_with_cache(library, version, self.cache)
            return self.compile(library, version, None, None)
        except OSError as error:
            raise file_error("use", error.filename or "a process for LTO", error) from error

    def run_with_cache(self, library: str, version: int, cache: str) -> list[GeneratedObject]:
        from ferrule.ir.lto.receipt import Receipt

        os.makedirs(cache, exist_ok=True)
        prunes, job = claim_pruning(cache, self.settings.cache_policy), self.job()
        receipt = Receipt(cache, library, job, self.sources[1:]) if not self.full and os.path.exists(library) else None
        if receipt and (entries := receipt.entries()):
            objects = [self.generated(number, entry.data, entry.path) for number, entry in enumerate(entries, 1)]
        else:
            objects = self.compile(library, version, job, receipt)
        if prunes:
            prune(cache, self.settings.cache_policy)
        return objects

    def compile(
        self, library: str, version: int, job: dict[str, object] | None, receipt: Receipt | None
    ) -> list[GeneratedObject]:
        """The child loads libLTO while the modules are merged."""
        from ferrule.ir.lto.process import UNUSABLE_LIBRARY, Child

        with Child(library, version) as child, self:
            if self.full:
                from ferrule.ir.lto.merge import merge

                self.sources[0].data = memoryview(merge(self.full, self.plan, self.settings, self.diagnostics))
            status, message = child.run((job or self.job()) | {"folder": self.folder}, self.modules())
            if status == UNUSABLE_LIBRARY:
                raise FerruleError(f"cannot use libLTO: {message}; {advice(self.settings, version)}")
            self.report(status, message)
            objects = self.collect()
            if receipt:
                receipt.save([each.cache_entry for each in objects], self.folder)
            return objects

    def __enter__(self) -> None:
        os.mkdir(self.folder, 0o700)

    def __exit__(self, *exception: object) -> None:
        remove_work_folder(self.folder)

    def job(self) -> dict[str, object]:
        settings = self.settings
        flags = [f"-O{settings.level}", *SECTION_FLAGS, *NO_VECTORS * (settings.level < USUAL_LEVEL)]
        flags += [f"-threads={settings.jobs}"] if settings.jobs else []
        preserved, hidden = self.plan.divide_names([self.full, *([file] for file in self.thin)])
        return {
            # Members of archives may share a name.
            "names": [os.fsencode(f"{source} #{number}") for number, source in enumerate(self.sources)],
            "preserved": sorted(preserved),
            "hidden": sorted(hidden),
            "outside_merged": self.outside_merged(),
            "flags": list(map(os.fsencode, flags + settings.llvm_flags)),
            "code_flags": list(map(os.fsencode, self.code_flags)),
            "cpu": os.fsencode(settings.value_of("mcpu")),  # libLTO accepts the flag, and ignores it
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
        entries = entries_by_inode(self.cache) if self.cache else {}
        for number in range(not self.sources[0].data, len(self.sources)):
            path = os.path.join(self.folder, f"{number}.o")
            objects[number] = self.generated(number, files.open(path).data, entries.get(os.stat(path).st_ino, ""))
        for name in sorted(os.listdir(self.folder)) if self.settings.keeps_stages else ():
            if (parts := name.partition("."))[0].isdecimal() and name.endswith(".bc"):
                objects[int(parts[0])].stages[parts[2]] = files.open(os.path.join(self.folder, name)).data
        return list(objects.values())

    def generated(self, number: int, data: memoryview, cache_entry: str) -> GeneratedObject:
        module = self.sources[number]
        return GeneratedObject(Source(data, module.path, module.member), number, cache_entry)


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
