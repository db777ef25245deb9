"""Run Cython and the C compiler over the compiled modules. Any failure fails the install."""

import compileall
import os
import re
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from buildtools.declarations import Project

SOURCE = Path("src")
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,
    "infer_types": True,
    "show_performance_hints": False,  # check_translation() refuses what they warn of
}
# The range-checked accessors look large to the C compiler because of their error paths, which never run.
FLAGS = ["-O2", "-g0", "-fno-strict-aliasing", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
# Python's own flags define signed overflow as wrapping, which would hide it from the sanitizer.
SANITIZER_FLAGS = ["-O1", "-fno-wrapv", "-fno-sanitize-recover=all"]

SLOW_OR_SILENT = {
    r"__Pyx_WriteUnraisable\(\"([\w.]+)": "cannot report an error, but calls something that can raise",
    r"(__pyx_\w+)\(.*\); if \(unlikely\(__Pyx_ErrOccurredWithGIL": "takes the GIL after every call",
}


def find_extensions() -> list[Extension]:
    return [Extension(module.name, [str(module.path)]) for module in Project(SOURCE).compiled()]


def check_translation(source: Path) -> None:
    text = source.read_text()
    for pattern, problem in SLOW_OR_SILENT.items():
        if found := re.search(pattern, text):
            raise CompileError(f"{source}: {found[1]} {problem}")


class BuildExtensions(build_ext):  # type: ignore[misc]
    """Set FERRULE_SANITIZE to `undefined` or `address` for a build with that sanitizer."""

    def build_extensions(self) -> None:
        staged = Path("build", "staged")
        Project(SOURCE).stage(staged)
        sources = [str(staged / Path(extension.sources[0]).relative_to(SOURCE)) for extension in self.extensions]
        self.parallel = os.cpu_count()
        translated = cythonize(
            sources, include_path=[str(staged)], compiler_directives=DIRECTIVES, nthreads=self.parallel, quiet=True
        )
        c_files = {extension.name: extension.sources[0] for extension in translated}
        sanitizer = os.environ.get("FERRULE_SANITIZE")
        for extension in self.extensions:
            check_translation(Path(c_files[extension.name]))
            extension.sources = [c_files[extension.name]]
            extension.extra_link_args = [f"-fsanitize={sanitizer}", *SANITIZER_FLAGS] if sanitizer else []
            extension.extra_compile_args = [*FLAGS, "-Wno-attributes", *extension.extra_link_args]
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        """An installer compiles byte code, but not for a build in place, and without it a small link takes twice as long."""
        super().copy_extensions_to_source()
        compileall.compile_dir(SOURCE, quiet=1)
