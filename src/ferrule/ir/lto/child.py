"""The process that calls libLTO, which exits or aborts on bad input. It runs as a script, and needs no package.

Its argument is a folder. That holds `job.json` and the modules `0.bc`, `1.bc`..., and receives `0.o`, `1.o`...
"""

from __future__ import annotations

import ctypes
import json
import re
import sys
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

JOB = "job.json"
UNUSABLE_LIBRARY = 3  # an exit status
LTO_CODEGEN_PIC_MODEL_STATIC = 0
LTO_CODEGEN_PIC_MODEL_DYNAMIC = 1


class ObjectBuffer(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("size", c_size_t))


class Generator:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.job = json.loads((folder / JOB).read_text())
        self.library = ctypes.CDLL(self.job["library"])
        banner = self.call("lto_get_version", returns=c_char_p).decode()
        if int(re.findall(r"\d+", banner)[0]) < self.job["version"]:
            raise OSError(f"{self.job['library']} is from {banner}")

    def call(self, name: str, *arguments: object, returns: Any = None) -> Any:
        function = getattr(self.library, name)
        function.restype = returns
        return function(*arguments)

    def create(self, name: str, *arguments: object) -> c_void_p:
        if not (address := self.call(name, *arguments, returns=c_void_p)):
            sys.exit(self.call("lto_get_error_message", returns=c_char_p).decode(errors="replace"))
        return c_void_p(address)

    def run(self) -> None:
        flags = [as_bytes(flag) for flag in self.job["flags"]]
        self.call("lto_set_debug_options", (c_char_p * len(flags))(*flags), len(flags))
        modules = [(self.folder / f"{number}.bc").read_bytes() for number in range(len(self.job["names"]))]
        objects = self.compile_thin(modules) if self.job["thin"] else [self.compile_full(modules[0])]
        for number, data in enumerate(objects):
            (self.folder / f"{number}.o").write_bytes(data)

    def preserved_names(self) -> list[bytes]:
        """Code generation adds calls, such as to memcpy, that the bitcode itself may have to serve."""
        count = c_size_t()
        runtime = self.call("lto_runtime_lib_symbols_list", byref(count), returns=POINTER(c_char_p))[: count.value]
        return [
            *map(as_bytes, self.job["preserved"]),
            *(start + name for name in runtime if name for start in (b"", b"_")),
        ]

    def configure(self, prefix: str, generator: c_void_p) -> None:
        model = LTO_CODEGEN_PIC_MODEL_DYNAMIC if self.job["pic"] else LTO_CODEGEN_PIC_MODEL_STATIC
        self.call(f"{prefix}_codegen_set_pic_model", generator, model, returns=c_bool)
        if self.job["cpu"]:
            self.call(f"{prefix}_codegen_set_cpu", generator, as_bytes(self.job["cpu"]))
        for name in self.preserved_names():
            size = [len(name)] if self.job["thin"] else []
            self.call(f"{prefix}_codegen_add_must_preserve_symbol", generator, name, *size)

    def compile_full(self, bitcode: bytes) -> bytes:
        generator = self.create("lto_codegen_create_in_local_context")
        name = as_bytes(self.job["names"][0])
        module = self.create("lto_module_create_in_codegen_context", bitcode, c_size_t(len(bitcode)), name, generator)
        self.call("lto_codegen_set_module", generator, module)
        self.configure("lto", generator)
        size = c_size_t()
        start = self.create("lto_codegen_compile", generator, byref(size))
        return ctypes.string_at(start, size.value)

    def compile_thin(self, modules: list[bytes]) -> list[bytes]:
        generator = self.create("thinlto_create_codegen")
        names = [as_bytes(name) for name in self.job["names"]]  # libLTO keeps pointers to these
        for name, bitcode in zip(names, modules, strict=True):
            self.call("thinlto_codegen_add_module", generator, name, bitcode, c_int(len(bitcode)))
        self.configure("thinlto", generator)
        if self.job["cache"]:
            self.call("thinlto_codegen_set_cache_dir", generator, as_bytes(self.job["cache"]))
        for setter, value in self.job["cache_policy"].items():
            self.call(f"thinlto_codegen_set_{setter}", generator, value)
        self.call("thinlto_codegen_process", generator)
        buffers = (
            self.call("thinlto_module_get_object", generator, n, returns=ObjectBuffer) for n in range(len(names))
        )
        return [ctypes.string_at(buffer.start, buffer.size) for buffer in buffers]


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def main() -> None:
    try:
        generator = Generator(Path(sys.argv[1]))
    except (OSError, AttributeError) as error:
        print(error, file=sys.stderr)
        sys.exit(UNUSABLE_LIBRARY)
    generator.run()


if __name__ == "__main__":
    main()
