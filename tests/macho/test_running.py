"""Linked programs do what their source says, and are what other linkers make of them."""

import pytest

from tests.support.commands import ROOT, run
from tests.support.macho import TARGETS, apples_linker, build, link, link_like_lld
from tests.support.macho_images import dump, symbols
from tests.support.macho_machine import execute

LIBRARY = """
void report(int);
int shared = 40, numbers[400] = {[300] = 9};
__thread int library_local = 5;
__attribute__((weak)) int replaceable(void) { return 1; }
int twice(int x) { return 2 * x + replaceable(); }
__attribute__((constructor)) static void start(void) { report(100); }
"""
MAIN = """
void report(int);
extern int shared, numbers[], common;
extern __thread int library_local;
int twice(int), other(int), (*pick(int))(int);
extern const char *word(void);
__thread int zeroed, seven = 7;
static int own[3] = {1, 2, 3};
int *volatile rebased = &own[2], *volatile bound = &shared, *volatile far = &numbers[300];
__attribute__((weak)) int replaceable(void) { return 3; }
__attribute__((constructor)) static void start(void) { report(101); }
int main(void) {
    report(twice(10)), report(*rebased), report(*bound + shared), report(*far);
    zeroed += 2, report(zeroed + seven + library_local);
    common = 6, report(other(4)), report(pick(1)(5));
    report(word()[1] + "merged"[0]);
    return 42;
}
"""
OTHER = """
int common;
__attribute__((weak)) int replaceable(void) { return 4 - (sizeof(long) == 4); }  // Apple's linker may choose this one
static int up(int x) { return x + 1; }
static int down(int x) { return x - 1; }
int (*const table[])(int) = {up, down};
int (*pick(int which))(int) { return table[which]; }
const char *word(void) { return "merged"; }
__attribute__((noinline)) int leaf(int x) { return x * common + replaceable(); }
int other(int x) { return leaf(x); }
int unused(void) { return 0; }
"""
EXPECTED = [100, 101, 23, 3, 80, 9, 14, 27, 4, ord("e") + ord("m"), 42]


def program(arch, *flags, linker="ld64.ferrule"):
    """On armv7 one object is Thumb and one is ARM."""
    link(
        "-dylib",
        build("library.c", LIBRARY, "-O1", arch=arch),
        *flags,
        output="library.dylib",
        arch=arch,
        linker=linker,
    )
    other = build("other.c", OTHER, "-O1", "-fcommon", *["-marm"] * (arch == "armv7"), arch=arch)
    return build("main.c", MAIN, "-O1", "-g", arch=arch), other


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("flags", [[], ["-no_fixup_chains", "-dead_strip"]])
def test_a_program_with_a_dylib(arch, flags):
    (link if arch == "armv7" else link_like_lld)(*program(arch, *flags), "library.dylib", *flags, arch=arch)
    assert execute("out", "library.dylib", arch=arch) == EXPECTED
    assert ("_unused" in symbols("out")) == (not flags)


def test_armv7_agrees_with_apples_linker():
    objects = program("armv7", linker=apples_linker())
    link(*objects, "library.dylib", arch="armv7", linker=apples_linker(), output="peer")
    link(*objects, "library.dylib", arch="armv7")
    assert execute("peer", "library.dylib", arch="armv7") == execute("out", "library.dylib", arch="armv7") == EXPECTED
    ours, theirs = (
        sorted(line.split()[1:] for line in dump(path, "--exports-trie").splitlines() if "0x" in line)
        for path in ("out", "peer")
    )
    assert ours == theirs


@pytest.mark.parametrize("arch", TARGETS)
def test_merged_objects_behave_the_same(arch):
    link("-r", *program(arch), output="merged.o", arch=arch)
    for linker in ("ld64.ferrule", apples_linker() if arch == "armv7" else "ld64.lld"):
        link("merged.o", "library.dylib", "-dead_strip", arch=arch, linker=linker)
        assert execute("out", "library.dylib", arch=arch) == EXPECTED
        assert "_unused" not in symbols("out")


@pytest.mark.parametrize(
    ("arch", "mode", "gap", "returns"),
    [
        ("arm64", "", 130 << 20, "ret"),
        ("armv7", ".thumb\n.thumb_func _far", 17 << 20, "bx lr"),
        ("armv7", ".arm", 33 << 20, "bx lr"),
    ],
)
def test_a_branch_island(arch, mode, gap, returns):
    near = build(
        "near.c",
        "int far(void); void report(int); int main(void) { report(5); return far() + 1; }",
        "-marm" if mode == ".arm" else "-O0",
        arch=arch,
    )
    padding = build("padding.s", f"_padding: .space {1 << 20}", arch=arch).replace(".o", "")
    run("llvm-objcopy", "--localize-symbol=_padding", f"{padding}.o")
    far = build(
        "far.s",
        f".globl _far\n.p2align 2\n{mode}\n_far: mov {'w0' if arch == 'arm64' else 'r0'}, #6\nb _report",
        arch=arch,
    )
    link(near, *[f"{padding}.o"] * (gap >> 20), far, arch=arch)
    assert symbols("out")["_far"] - symbols("out")["_main"] > gap
    assert execute("out", arch=arch) == [5, 6, 7]


def test_a_weak_import_may_be_missing():
    link("-dylib", build("gone.c", "void gone(void) {}"), output="gone.dylib")
    link_like_lld(
        build("main.c", "void gone(void) __attribute__((weak_import)); int main(void) { return gone == 0; }"),
        "gone.dylib",
    )
    assert execute("out") == [1] and "LC_LOAD_WEAK_DYLIB" in dump("out", "--private-headers")


@pytest.mark.parametrize("arch", ["arm64", "x86_64", "armv7"])
def test_dtrace_probes_do_nothing(arch):
    source = """
    void probe(int) __asm("___dtrace_probe$p$hit$v1$696e74");
    int enabled(void) __asm("___dtrace_isenabled$p$hit$v1");
    int main(void) { probe(3); return 5 + enabled(); }
    """
    link(build("main.c", source, arch=arch), arch=arch)
    assert execute("out", arch=arch) == [5]


def test_the_demo():
    out = run(ROOT / "examples/hello/run-macos", "demo").out
    assert "x86_64 arm64" in out and "hello.c:5" in out
