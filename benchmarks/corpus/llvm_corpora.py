"""The medium and large corpora: llvm-as and llvm-dis."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.corpus import linux, llvm_tree, macos, windows
from benchmarks.corpus.compiler import Target, Unit, compile_all
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import BuildError, in_parallel, install, llvm_bin, run
from benchmarks.corpus.layout import CHECKS, add_check, add_objects, list_objects, write_lines
from benchmarks.corpus.source_edits import add_edits

PROF_INPUTS = Path(__file__).resolve().parent / "prof-inputs.txt"  # lines of "NNN llvm/test/..."
FRONT_END_PROFILES = 20


def win_large(job: Job) -> None:
    target = windows.target()
    tls = [windows.EMULATED_TLS]
    units = llvm_tree.prepare(
        job,
        llvm_tree.configure(job, target, "llvm-as"),
        ["-O0", *target.debug],
        {
            "DebugInfoGSYM/DwarfTransformer": tls,
            "Support/BalancedPartitioning": tls,
            "Support/Jobserver": tls,
            "Support/Timer": tls,
            # Full CodeView would refer to this file's thread_local symbols, which emulated TLS does not define.
            "Support/Parallel": [*tls, "-gline-tables-only"],
        },
    )
    add_objects(job, units)
    windows.add_link_rsp(
        job,
        target.cxx(),
        [
            "-pthread",
            "-Wl,--stack,16777216",
            "-lpsapi",
            "-lshell32",
            "-lole32",
            "-luuid",
            "-ladvapi32",
            "-lws2_32",
            "-lntdll",
        ],
    )
    add_edits(job, units, ["a", "b", "c"])
    check = add_check(job, (CHECKS / "win-large.sh").read_text())
    shutil.copy(CHECKS / "in.ll", check)
    run(llvm_bin() / "llvm-as", "in.ll", "-o", "expected.bc", cwd=check)


def mac_large(job: Job) -> None:
    target = macos.target(job, "arm64", cxx=True)
    units = llvm_tree.prepare(
        job,
        llvm_tree.configure(job, target, "llvm-as"),
        ["-O0", *target.debug],
        {
            # There is no libpthread.tbd, so CMake misses pthread_rwlock.
            "Support/RWMutex": ["-DHAVE_PTHREAD_RWLOCK_INIT=1"],
        },
    )
    add_objects(job, units)
    macos.add_link_rsp(job, "arm64", cxx=True)
    add_edits(job, units, ["a", "b", "c"])


def native_llvm_dis(job: Job, target: Target) -> list[Unit]:
    """Return the units of llvm-dis without BLAKE3's assembly files, which cannot become bitcode."""
    portable = [f"-DBLAKE3_NO_{feature}" for feature in ("AVX512", "AVX2", "SSE41", "SSE2")]
    return [
        replace(unit, command=[*unit.command, *portable])
        for unit in llvm_tree.configure(job, target, "llvm-dis")
        if unit.source.suffix != ".S"
    ]


def ir_medium(job: Job) -> None:
    target = replace(linux.target(), suffix=".bc")
    units = llvm_tree.prepare(job, native_llvm_dis(job, target), ["-O0", *target.debug])
    add_objects(job, (replace(unit, command=[*unit.command, "-emit-llvm"]) for unit in units))
    write_lines(job.corpus / "link.rsp", list_objects(job.corpus))
    check = add_check(job, (CHECKS / "ir-medium.sh").read_text())
    run(llvm_bin() / "llvm-as", CHECKS / "in.ll", "-o", "in.bc", cwd=check)
    run(llvm_bin() / "llvm-dis", "in.bc", "-o", "expected.ll", cwd=check)


def elf_medium(job: Job) -> None:
    target = linux.target()
    units = llvm_tree.prepare(job, native_llvm_dis(job, target), ["-O1", *target.debug, "-gdwarf-5"])
    add_objects(job, units)
    add_edits(job, units, ["c"])


def add_profiles(job: Job, units: Sequence[Unit], flags: Sequence[str], kind: str, inputs: Sequence[str]) -> list[str]:
    """Build an instrumented llvm-dis, run it on each input NNN.bc, and return the names KIND/NNN.profraw."""
    compile_all(job.work, llvm_tree.prepare(job, units, flags))
    run(llvm_bin() / "clang++", "-fuse-ld=lld", *flags, *list_objects(job.work), "-o", "llvm-dis", cwd=job.work)
    (job.corpus / kind).mkdir()

    def record(number: str) -> None:
        profile = job.corpus / kind / f"{number}.profraw"
        # llvm-dis refuses one of the inputs. That run still writes a valid profile.
        printed = run("./llvm-dis", f"{number}.bc", cwd=job.work, env={"LLVM_PROFILE_FILE": str(profile)}, check=False)
        if not profile.exists() or profile.stat().st_size == 0:
            raise BuildError(f"llvm-dis wrote no profile for input {number}\n{printed}")

    in_parallel(record, inputs)
    return [f"{kind}/{number}.profraw" for number in inputs]


def prof(job: Job) -> None:
    install("libclang-rt-22-dev")
    tests = dict(line.split() for line in PROF_INPUTS.read_text().splitlines())
    inputs = list(tests)
    llvm_tree.unpack(job, list(tests.values()))
    in_parallel(lambda number: run(llvm_bin() / "llvm-as", tests[number], "-o", f"{number}.bc", cwd=job.work), inputs)
    units = native_llvm_dis(job, linux.target())
    write_lines(job.corpus / "merge.rsp", add_profiles(job, units, ["-O2", "-fprofile-generate"], "ir", inputs))
    write_lines(
        job.corpus / "merge-fe.rsp",
        add_profiles(job, units, ["-O0", "-fprofile-instr-generate"], "fe", inputs[:FRONT_END_PROFILES]),
    )
    shutil.copyfile(PROF_INPUTS, job.corpus / "inputs.txt")
