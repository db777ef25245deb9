"""The process that calls libLTO, which exits or aborts on bad input. It needs nothing else of ferrule.

It is told the library and the oldest version that will do, and loads that while its parent is still busy.
Standard input then brings a marshalled job, and each module after its marshalled size. Module 0 is for full LTO and may
be empty, and the others are for ThinLTO. In the job's folder, module N becomes `N.o`, by way of `N.STAGE.bc` if those
are wanted.
"""

from __future__ import annotations

import ctypes
import marshal
import os
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_void_p

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Exit statuses
FAILED = 1
UNUSABLE_LIBRARY = 3

LTO_CODEGEN_PIC_MODEL_STATIC = 0
LTO_CODEGEN_PIC_MODEL_DYNAMIC = 1
NEVER_PRUNE = -1
SEVERITIES = ("error", "warning", "note", "remark")
# What libLTO calls the stages of ThinLTO, and what lld does.
THIN_STAGES = {
    "0.original": "0.preopt",
    "1.promoted": "1.promote",
    "2.internalized": "2.internalize",
    "3.imported": "3.import",
    "4.opt": "4.opt",
}


def hear(severity: int, message: bytes, _: int) -> None:
    """Without this, full LTO drops warnings, and goes on after an error in inline assembly."""
    say(f"{SEVERITIES[severity]}: {message.decode(errors='replace')}")
    if SEVERITIES[severity] == "error":
        os._exit(FAILED)


HANDLER = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)(hear)


class Generator:
    def __init__(self, library: str, version: int) -> None:
        self.library = ctypes.CDLL(library)
        self.banner = self.call("lto_get_version", returns=c_char_p).decode()
        if int(next(word for word in self.banner.replace(".", " ").split() if word.isdecimal())) < version:
            raise OSError(f"{library} is from {self.banner}")
        self.job: dict[str, Any] = {}
        self.modules: list[bytes] = []

    def call(self, name: str, *arguments: object, returns: Any = None) -> Any:
        function = getattr(self.library, name)
        function.restype = returns
        return function(*arguments)

    def create(self, name: str, *arguments: object) -> c_void_p:
        if not (address := self.call(name, *arguments, returns=c_void_p)):
            self.fail()
        return c_void_p(address)

    def attempt(self, name: str, *arguments: object) -> None:
        if self.call(name, *arguments, returns=c_bool):
            self.fail()

    def fail(self) -> None:
        raise RuntimeError(self.call("lto_get_error_message", returns=c_char_p).decode(errors="replace"))

    def set_flags(self, function: str, flags: list[bytes]) -> None:
        self.call(function, (c_char_p * len(flags))(*flags), len(flags))

    def path(self, name: str) -> bytes:
        return os.fsencode(os.path.join(self.job["folder"], name))

    def run(self) -> None:
        with open(0, "rb", closefd=False) as requests:
            self.job = marshal.load(requests)
            self.modules = [requests.read(marshal.load(requests)) for _ in self.job["names"]]
        self.set_flags("lto_set_debug_options", self.job["flags"])
        if self.job.get("only_rewrites"):
            self.rewrite()
        elif self.modules[0]:
            self.compile_full()
        if len(self.modules) > 1:
            self.compile_thin()
        if self.job["code_flags"]:
            self.generate_code()

    def configure(self, prefix: str, generator: c_void_p) -> None:
        model = LTO_CODEGEN_PIC_MODEL_DYNAMIC if self.job["pic"] else LTO_CODEGEN_PIC_MODEL_STATIC
        self.call(f"{prefix}_codegen_set_pic_model", generator, model, returns=c_bool)
        if self.job["cpu"]:
            self.call(f"{prefix}_codegen_set_cpu", generator, self.job["cpu"])

    def preserved_names(self) -> list[bytes]:
        """Code generation adds calls, such as to memcpy, that the bitcode itself may have to serve."""
        count = c_size_t()
        runtime = self.call("lto_runtime_lib_symbols_list", byref(count), returns=POINTER(c_char_p))[: count.value]
        called = {start + name for name in runtime if name for start in (b"", b"_")}
        return [*self.job["preserved"], *sorted(called.intersection(self.job["hidden"]))]

    def rewrite(self) -> None:
        """LLVM adds a symbol table as it writes a module."""
        generator = self.full_generator()
        self.call("lto_codegen_set_should_internalize", generator, False)
        self.attempt("lto_codegen_write_merged_modules", generator, self.path("0.o"))

    def full_generator(self) -> c_void_p:
        generator, bitcode = self.create("lto_codegen_create_in_local_context"), self.modules[0]
        self.call("lto_codegen_set_diagnostic_handler", generator, HANDLER, None)
        module = self.create(
            "lto_module_create_in_codegen_context", bitcode, c_size_t(len(bitcode)), self.job["names"][0], generator
        )
        self.call("lto_codegen_set_module", generator, module)
        self.configure("lto", generator)
        return generator

    def compile_full(self) -> None:
        generator = self.full_generator()
        for name in set(self.preserved_names()).difference(self.job["outside_merged"]):
            self.call("lto_codegen_add_must_preserve_symbol", generator, name)
        if self.job["keeps_stages"]:
            write(self.path("0.0.preopt.bc"), self.modules[0])
            self.attempt("lto_codegen_write_merged_modules", generator, self.path("0.2.internalize.bc"))
        self.attempt("lto_codegen_optimize", generator)
        if self.job["keeps_stages"]:
            for stage in ("0.4.opt.bc", "0.5.precodegen.bc"):  # nothing happens between the two
                self.attempt("lto_codegen_write_merged_modules", generator, self.path(stage))
        if self.job["code_flags"]:
            self.attempt("lto_codegen_write_merged_modules", generator, self.path("0.o"))
        else:
            size = c_size_t()
            start = self.create("lto_codegen_compile_optimized", generator, byref(size))
            write(self.path("0.o"), (ctypes.c_char * size.value).from_address(start.value or 0).raw)

    def thin_generator(self, numbers: list[int]) -> c_void_p:
        generator = self.create("thinlto_create_codegen")
        for number in numbers:  # libLTO keeps pointers to the name and the bitcode
            name, bitcode = self.job["names"][number], self.modules[number]
            self.call("thinlto_codegen_add_module", generator, name, bitcode, c_int(len(bitcode)))
        self.configure("thinlto", generator)
        self.call("thinlto_set_generated_objects_dir", generator, self.path(""))
        return generator

    def process(self, generator: c_void_p, numbers: list[int]) -> None:
        self.call("thinlto_codegen_process", generator)
        for position, number in enumerate(numbers):
            made = self.call("thinlto_module_get_object_file", generator, position, returns=c_char_p)
            os.replace(made, self.path(f"{number}.o"))

    def compile_thin(self) -> None:
        numbers = list(range(1, len(self.modules)))
        generator = self.thin_generator(numbers)
        for name in self.preserved_names():
            self.call("thinlto_codegen_add_must_preserve_symbol", generator, name, len(name))
        if self.job["cache"]:
            self.call("thinlto_codegen_set_cache_dir", generator, self.job["cache"])
            self.call("thinlto_codegen_set_cache_pruning_interval", generator, NEVER_PRUNE)
        if self.job["keeps_stages"]:
            self.call("thinlto_codegen_set_savetemps_dir", generator, self.path("stage"))
        self.call("thinlto_codegen_disable_codegen", generator, bool(self.job["code_flags"]))
        self.process(generator, numbers)
        for number in numbers if self.job["keeps_stages"] else ():
            for own, usual in THIN_STAGES.items():
                if os.path.exists(stage := self.path(f"stage{number - 1}.{own}.bc")):
                    os.replace(stage, self.path(f"{number}.{usual}.bc"))

    def generate_code(self) -> None:
        """libLTO has one level for both halves of its work. To give this half another, the first left bitcode."""
        self.set_flags("thinlto_debug_options", self.job["code_flags"])
        entries = {}
        for number in range(not self.modules[0], len(self.modules)):
            self.modules[number] = read(self.path(f"{number}.o"))
            os.unlink(self.path(f"{number}.o"))
            entry = self.cache_entry(self.modules[number]) if number and self.job["cache"] else b""
            try:
                write(self.path(f"{number}.o"), read(entry))
            except FileNotFoundError:
                entries[number] = entry
        generator = self.thin_generator(list(entries))
        self.call("thinlto_codegen_set_codegen_only", generator, True)
        self.process(generator, list(entries))
        for number, entry in entries.items():
            if entry:
                write(self.path("entry"), read(self.path(f"{number}.o")))
                os.replace(self.path("entry"), entry)

    def cache_entry(self, bitcode: bytes) -> bytes:
        from hashlib import sha256

        settings = repr([self.banner, *(self.job[key] for key in ("flags", "code_flags", "cpu", "pic"))]).encode()
        folder: bytes = self.job["cache"]
        return os.path.join(folder, b"llvmcache-" + sha256(settings + bitcode).hexdigest().encode())


def read(path: bytes) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: bytes, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def say(message: object) -> None:
    os.write(2, f"{message}\n".encode(errors="replace"))


def serve(library: str, version: int) -> NoReturn:
    """Whatever happens, this never returns to the code of a parent that it was forked from."""
    status = UNUSABLE_LIBRARY
    try:
        generator = Generator(library, version)
        status = FAILED
        generator.run()
        status = 0
    except Exception as error:
        say(error)
    finally:
        os._exit(status)
