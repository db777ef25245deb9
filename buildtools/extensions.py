"""Run Cython and the C compiler over the compiled modules, and link them into one library. Any failure is fatal."""

import compileall
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from buildtools.declarations import GIL_MODULE, Project, write_if_changed

SOURCE = Path("src")
STAGED = Path("build", "staged")
LIBRARY = "ferrule._compiled"
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,
    "infer_types": True,
    "show_performance_hints": False,  # check_translation() refuses what they warn of
}
# The range-checked accessors look large to the C compiler because of their error paths, which never run.
FORCE_INLINING = ["-DCYTHON_INLINE=inline __attribute__((always_inline))", "-Wno-attributes"]
QUIET = ["-Wno-maybe-uninitialized", "-Wno-unused-function", "-Wno-unknown-warning-option"]
FLAGS = ["-O2", "-g0", *QUIET, *FORCE_INLINING]
GIL_MACROS = [("PyEval_SaveThread", "ferrule_release_gil"), ("PyEval_RestoreThread", "ferrule_acquire_gil")]
# Python's own flags define signed overflow as wrapping, which would hide it from the sanitizer.
SANITIZER_FLAGS = ["-O1", "-fno-wrapv", "-fno-sanitize-recover=all"]
# The tests' inputs are small, so for them this build is worth having in a quarter of the time.
UNOPTIMISED = ["-O0", "-UCYTHON_INLINE"]

SLOW_OR_SILENT = {
    r"__Pyx_WriteUnraisable\(\"([\w.]+)": "cannot report an error, but calls something that can raise",
    r"(__pyx_\w+)\(.*\); if \(unlikely\(__Pyx_ErrOccurredWithGIL": "takes the GIL after every call",
}


def find_extensions() -> list[Extension]:
    return [Extension(LIBRARY, [str(module.path) for module in Project(SOURCE).compiled()])]


def translate() -> dict[str, Path]:
    """Return the C file for each entry point of the library."""
    project = Project(SOURCE)
    project.stage(STAGED)
    entry_points = {module.name: module.name.replace(".", "_") for module in project.compiled()}
    write_if_changed(staged_path(LIBRARY), f"MODULES = {entry_points!r}\n")
    entry_points[LIBRARY] = staged_path(LIBRARY).stem
    sources = [str(staged_path(name)) for name in entry_points]
    cythonize(
        sources,
        include_path=[str(STAGED)],
        compiler_directives=DIRECTIVES,
        nthreads=os.cpu_count(),
        quiet=True,
    )
    return {entry_point: staged_path(name).with_suffix(".c") for name, entry_point in entry_points.items()}


def staged_path(module: str) -> Path:
    return STAGED.joinpath(*module.split(".")).with_suffix(".py")


def check_translation(source: Path) -> None:
    text = source.read_text()
    for pattern, problem in SLOW_OR_SILENT.items():
        if found := re.search(pattern, text):
            raise CompileError(f"{source}: {found[1]} {problem}")


class BuildExtensions(build_ext):  # type: ignore[misc]
    """Set FERRULE_SANITIZE to `undefined` or `address` for a build with that sanitizer."""

    def build_extension(self, extension: Extension) -> None:
        sanitizer = os.environ.get("FERRULE_SANITIZE")
        flags = [f"-fsanitize={sanitizer}", *SANITIZER_FLAGS] if sanitizer else []
        flags += UNOPTIMISED if sanitizer == "undefined" else []
        folder = Path("build", "objects", f"{Path(self.get_ext_filename('x')).stem}-{sanitizer or 'plain'}")
        sources = translate()
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(partial(self.compile_module, folder, flags), sources, sources.values()))
        self.compiler.force = True  # the objects may be those of another sanitizer, and so older than the library
        self.compiler.link_shared_object(objects, self.get_ext_fullpath(extension.name), extra_postargs=flags)

    def compile_module(self, folder: Path, flags: list[str], entry_point: str, source: Path) -> str:
        (output,) = self.compiler.object_filenames([str(source)], output_dir=str(folder))
        if not os.path.exists(output) or os.path.getmtime(output) < source.stat().st_mtime:
            check_translation(source)
            macros = [(f"PyInit_{source.stem}", f"PyInit_{entry_point}")]
            macros += [] if source.with_suffix(".py") == staged_path(GIL_MODULE) else GIL_MACROS
            self.compiler.compile([str(source)], str(folder), macros=macros, extra_postargs=[*FLAGS, *flags])
        return str(output)

    def copy_extensions_to_source(self) -> None:
        """An installer compiles byte code, but not for a build in place. Without it a small link is half as fast."""
        super().copy_extensions_to_source()
        compileall.compile_dir(SOURCE, quiet=1)
