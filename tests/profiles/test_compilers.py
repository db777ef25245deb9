"""Real compilers make the profiles, and use the merged result."""

from functools import partial

import pytest

from ferrule.profiles.function_order import hot_functions
from tests.support.commands import run, write
from tests.support.profiles import assert_merges_like_peer, old_clang, peer, profdata, record_runs

PROGRAM = """
extern "C" int atoi(const char *);
struct Shape { virtual int area(int) = 0; };
struct Square : Shape { int area(int n) override { return n * n; } };
struct Line : Shape { int area(int n) override { return n > 3 && n % 2 ? n : 0; } };
char from[256], to[256];
__attribute__((noinline)) static int work(Shape *shape, int n) {
    __builtin_memcpy(to, from, n % 7 ? 8 : n % 200);
    for (int k = 0; k < n % 5; k++) { if (k == 3 || n == 11) break; switch (k) { case 1: to[k]++; break; default: to[0]--; } }
    return shape->area(n);
}
__attribute__((noinline)) int never(int n) { return n * 77; }
int main(int count, char **words) {
    Square square; Line line; int sum = 0;
    for (int n = 0; n < atoi(words[1]); n++) sum += work(n % 10 ? (Shape *)&square : &line, n);
    return count > 5 ? never(sum) : 0;
}
"""
COMMON = "-O2", "-fno-rtti", "-fno-exceptions", "-Wno-unused-command-line-argument", "program.cpp"
STRICT = "-Werror=profile-instr-out-of-date", "-Werror=profile-instr-unprofiled", "-Werror=backend-plugin"
clang = partial(run, "clang")


def instrumented_runs(compiler, *flags):
    write("program.cpp", PROGRAM)
    compiler(*COMMON, *flags, "-o", "program")
    return record_runs("program", 3000, 17, 4001)


def code(compiler, profile):
    return compiler(*COMMON, *STRICT, f"-fprofile-instr-use={profile}", "-S", "-emit-llvm", "-o", "-").out


@pytest.mark.parametrize(
    "flags",
    [
        "-fprofile-generate -mllvm -enable-vtable-value-profiling",
        "-fprofile-instr-generate",
        "-fprofile-generate -mllvm -pgo-block-coverage",
        "-fprofile-generate -ftemporal-profile",
        "-fprofile-generate -ftemporal-profile -mllvm -pgo-block-coverage",
    ],
)
def test_clang_emits_the_same_code(flags):
    runs = instrumented_runs(clang, *flags.split())
    assert_merges_like_peer("--keep-vtable-symbols", *runs)
    assert "ProfileSummary" in (ours := code(clang, "ours.profdata"))
    assert ours == code(clang, "theirs.profdata")
    hot = hot_functions(runs[0])
    assert b"_ZL4workP5Shapei" in hot and b"_Z5neveri" not in hot


def test_function_entry_coverage():
    assert_merges_like_peer(*instrumented_runs(clang, "-fprofile-generate", "-mllvm", "-pgo-function-entry-coverage"))
    covered = profdata("show", "--covered", "ours.profdata").out.split()
    assert "main" in covered and "_Z5neveri" not in covered


def test_context_sensitive():
    profdata("merge", *instrumented_runs(clang, "-fprofile-generate"), "-o", "first.profdata")
    runs = instrumented_runs(clang, "-fprofile-use=first.profdata", "-fcs-profile-generate")
    assert_merges_like_peer("first.profdata", *runs)
    assert "CSProfileSummary" in (ours := code(clang, "ours.profdata"))
    assert ours == code(clang, "theirs.profdata")


def test_llvm_cov_reports_the_same():
    runs = instrumented_runs(clang, "-fprofile-instr-generate", "-fcoverage-mapping", "-fcoverage-mcdc")
    assert_merges_like_peer("-sparse", *runs)
    ours, theirs = (
        run(
            "llvm-cov", "show", "program", "--show-mcdc", "--show-branches=count", f"-instr-profile={name}.profdata"
        ).out
        for name in ("ours", "theirs")
    )
    assert ours == theirs and "MC/DC Coverage for Decision: 100.00%" in ours


@pytest.mark.parametrize("flag", ["-fprofile-generate", "-fprofile-instr-generate"])
@pytest.mark.parametrize("release", [14, 19])
def test_older_clangs_accept_what_is_written_for_them(release, flag):
    compiler = old_clang(release)
    runs = instrumented_runs(compiler, flag)
    assert profdata("merge", f"--for=clang-{release}", *runs, "-o", "ours.profdata").err == ""
    assert '"function_entry_count", i64 3}' in code(compiler, "ours.profdata")
    peer("merge", "ours.profdata", "-o", "theirs.profdata")
    compiler(*COMMON, "-fprofile-instr-use=theirs.profdata", "-c", status=1)
