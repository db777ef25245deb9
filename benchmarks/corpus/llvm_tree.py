"""Turn one LLVM tool into a list of units. CMake only configures and gives the commands."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.corpus.compiler import Target, Unit, compile_all
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import in_parallel, install, llvm_bin, run, source_package, unpack_upstream
from benchmarks.corpus.layout import write_lines

LEFT_OUT = ["TESTS", "BENCHMARKS", "EXAMPLES", "DOCS", "UTILS", "RUNTIMES"]
TURNED_OFF = ["ZLIB", "ZSTD", "LIBXML2", "LIBEDIT", "LIBPFM", "BINDINGS", "WARNINGS", "PEDANTIC"]

# Precompiled headers make a file 1.3 to 4 times faster to compile and change its size by under 1%.
# They must not reach a header that an edit changes.
BASE_HEADERS = [
    "algorithm",
    "functional",
    "map",
    "memory",
    "mutex",
    "optional",
    "set",
    "string",
    "unordered_map",
    "vector",
    "llvm/ADT/ArrayRef.h",
    "llvm/ADT/DenseMap.h",
    "llvm/ADT/DenseSet.h",
    "llvm/ADT/STLExtras.h",
    "llvm/ADT/SmallString.h",
    "llvm/ADT/StringExtras.h",
    "llvm/ADT/StringMap.h",
    "llvm/ADT/Twine.h",
    "llvm/Support/Error.h",
    "llvm/Support/Endian.h",
    "llvm/Support/raw_ostream.h",
]
IR_HEADERS = [
    *BASE_HEADERS,
    "llvm/IR/Constants.h",
    "llvm/IR/Function.h",
    "llvm/IR/Instructions.h",
    "llvm/IR/IntrinsicInst.h",
    "llvm/IR/Module.h",
    "llvm/IR/PassManager.h",
    "llvm/Support/CommandLine.h",
]
IR_LIBRARIES = {"Core", "Analysis", "AsmParser", "BitReader", "BitWriter", "IRReader", "FrontendHLSL"}

# Code that does not use Support, has flags of its own from CMake, or wraps the system's headers.
NOT_PRECOMPILED = re.compile(
    r"Demangle/.*|llvm-.*|Analysis/ConstantFolding"
    r"|Support/(COM|DynamicLibrary|Jobserver|Memory|Path|Process|Program|RWMutex|Signals|Threading|Watchdog)"
)


def unpack(job: Job, members: Sequence[str], skip: Sequence[str] = ()) -> None:
    unpack_upstream(source_package(job.cache, "llvm-toolchain-22"), job.work, members, skip)


def cmake_options(target: Target) -> dict[str, str | Path]:
    tools = llvm_bin()
    languages = ("C", "CXX", "ASM")
    return {
        "CMAKE_BUILD_TYPE": "Debug",  # LLVM rejects None; prepare() adds the -O and -g flags
        **{f"CMAKE_{language}_FLAGS_DEBUG": "" for language in languages},
        **{f"CMAKE_{language}_COMPILER_TARGET": target.triple for language in languages},
        "CMAKE_C_COMPILER": tools / "clang",
        "CMAKE_CXX_COMPILER": tools / "clang++",
        "CMAKE_C_FLAGS": shlex.join(target.c_flags),
        "CMAKE_CXX_FLAGS": shlex.join(target.cxx_flags),
        "LLVM_TARGETS_TO_BUILD": "",
        "LLVM_ENABLE_ASSERTIONS": "ON",
        "LLVM_USE_LINKER": "lld",
        "LLVM_APPEND_VC_REV": "OFF",
        "LLVM_TABLEGEN": tools / "llvm-tblgen",
        "LLVM_HEADERS_TABLEGEN": tools / "llvm-tblgen",
        "LLVM_NATIVE_TOOL_DIR": tools,
        **{f"LLVM_INCLUDE_{part}": "OFF" for part in LEFT_OUT},
        **{f"LLVM_ENABLE_{feature}": "OFF" for feature in TURNED_OFF},
        **target.cmake,
    }


def parse_unit(line: str, work: Path, suffix: str) -> Unit:
    """Read `COMMAND -MD ... -o .../CMakeFiles/LLVMLibrary.dir/... -c SOURCE`; the output is obj/Library/Source."""
    words = shlex.split(line)
    source = Path(words[-1]).relative_to(work)
    folder = next(part for part in Path(words[words.index("-o") + 1]).parts if part.endswith(".dir"))
    library = folder.removeprefix("LLVM").removesuffix(".dir")
    return Unit(words[: words.index("-MD")], source, Path("obj", library, source.stem + suffix))


def configure(job: Job, target: Target, tool: str) -> list[Unit]:
    """Unpack and configure LLVM, generate its headers, and return the tool's units, without -O or -g."""
    install("cmake", "ninja-build")
    unpack(job, ["llvm", "cmake", "third-party"], skip=["llvm/test", "llvm/unittests", "llvm/docs"])
    options = (f"-D{name}={value}" for name, value in cmake_options(target).items())
    run("cmake", "-G", "Ninja", "-S", job.work / "llvm", "-B", job.work / "build", *options)
    lines = run("ninja", "-t", "commands", tool, cwd=job.work / "build").splitlines()
    in_parallel(lambda line: run("sh", "-c", line), [line for line in lines if line.startswith("cd ")])
    return [parse_unit(line, job.work, target.suffix) for line in lines if " -MD -MT " in line]


def short_name(unit: Unit) -> str:
    """Return a name such as Support/Timer."""
    return f"{unit.output.parent.name}/{unit.output.stem}"


def prepare(
    job: Job, units: Sequence[Unit], flags: Sequence[str], own_flags: Mapping[str, Sequence[str]] | None = None
) -> list[Unit]:
    """Precompile the headers for these flags, and return the units with both. `own_flags` goes by short_name()."""
    model = next(unit for unit in units if short_name(unit) == "Core/Module")
    precompile = [*model.command, *flags, "-fpch-instantiate-templates", "-x", "c++-header"]
    for name, headers in (("base", BASE_HEADERS), ("ir", IR_HEADERS)):
        write_lines(job.work / f"{name}.h", (f"#include <{header}>" for header in headers))
    compile_all(job.work, (Unit(precompile, Path(f"{name}.h"), Path(f"{name}.pch")) for name in ("base", "ir")))

    def added_flags(unit: Unit) -> Sequence[str]:
        name = short_name(unit)
        if unit.source.suffix == ".S":  # -g would give these DWARF, even for Windows
            return []
        if own_flags and name in own_flags:
            return [*flags, *own_flags[name]]
        if unit.source.suffix != ".cpp" or NOT_PRECOMPILED.fullmatch(name):
            return flags
        return [*flags, "-include-pch", "ir.pch" if unit.output.parent.name in IR_LIBRARIES else "base.pch"]

    return [replace(unit, command=[*unit.command, *added_flags(unit)]) for unit in units]
