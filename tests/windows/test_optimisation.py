import pytest

from tests.support.windows import (
    BARE,
    Image,
    assemble,
    comdat,
    compile_source,
    import_library,
    imports_of,
    link,
    link_like_lld,
    map_symbols,
)


def addresses(source, *flags, inputs=()):
    link(assemble("main", source), *inputs, *BARE, "/map", *flags)
    return map_symbols()


def calling(*names):
    return ".text\n.globl main\nmain:\n" + "".join(f"leaq {name}(%rip), %rax\n" for name in names)


def test_unreferenced_comdats_and_imports_are_stripped():
    functions = comdat("used", "call deep") + comdat("deep", "call wanted") + comdat("dead", "call unwanted")
    source = calling("used") + functions + comdat("included", "nop") + comdat("exported", "int3")
    flags = import_library("some.dll", "wanted", "unwanted"), "/include:included", "/export:exported"
    link_like_lld(assemble("main", source), *flags, *BARE, "/opt:ref,noicf")
    assert imports_of("out.exe") == ["wanted"]
    kept = addresses(source, *flags, "/opt:ref")
    assert {"used", "deep", "included", "exported"} <= kept.keys() and "dead" not in kept
    assert "dead" in addresses(source, *flags, "/opt:noref") and "dead" in addresses(source, *flags, "/debug")


def test_dwarf_keeps_nothing_alive():
    source = calling() + comdat("dead", "ret") + '.section .debug_info,"dr"\n.quad dead\n'
    assert "dead" not in addresses(source, "/debug:dwarf", "/opt:ref")


def test_a_constant_that_only_the_debugger_sees_is_kept():
    source = "inline int f() { static const int limit = 7; return limit; } int main() { return f(); }"
    link(compile_source("a.cpp", source, "-g", "-gcodeview"), *BARE, "/opt:ref", "/map")
    assert any("limit" in name for name in map_symbols())


def test_identical_functions_fold_even_in_cycles():
    def pair(a, b, last):
        return comdat(a, f"call {b}\nret") + comdat(b, f"nop\ncall {a}\n{last}")

    source = calling("a1", "a2", "a3") + pair("a1", "b1", "ret") + pair("a2", "b2", "ret") + pair("a3", "b3", "int3")
    link_like_lld(assemble("main", source), *BARE, "/opt:icf")
    at = addresses(source, "/opt:icf")
    assert at["a1"] == at["a2"] != at["a3"] and at["b1"] == at["b2"] != at["b3"]
    at = addresses(source, "/opt:noicf")
    assert at["a1"] != at["a2"]


def test_a_difference_at_the_end_of_a_long_chain_is_noticed():
    def chain(name, last):
        return "".join(comdat(f"{name}{n}", f"jmp {name}{n + 1}") for n in range(50)) + comdat(f"{name}50", last)

    at = addresses(calling("a0", "b0", "c0") + chain("a", "ret") + chain("b", "int3") + chain("c", "ret"))
    assert at["c0"] == at["a0"] != at["b0"]


def test_targets_differ_by_offset():
    data = ".data\n.globl x, y\nx: .long 0\ny: .long 0\n"
    at = addresses(calling("f", "g") + comdat("f", "incl x(%rip)") + comdat("g", "incl y(%rip)") + data)
    assert at["f"] != at["g"]


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc", "x86_64-w64-mingw32"])
def test_functions_that_unwind_differently_stay_apart(triple):
    def function(name, handler):
        body = f".seh_proc {name}\n.seh_handler {handler}, @except\n.seh_endprologue\nret\n.seh_endproc"
        return comdat(name, body, section=f".text${name}" if "mingw" in triple else ".text")

    source = (
        calling("f", "g", "h")
        + "one: nop\ntwo: nop\n"
        + function("f", "one")
        + function("g", "two")
        + function("h", "one")
    )
    link(assemble("main", source, triple), *BARE, "/map", "/opt:icf", *["/lldmingw"] * ("mingw" in triple))
    at = map_symbols()
    assert at["f"] == at["h"] != at["g"]
    assert len(Image("out.exe").sections[".pdata"]) == 2 * 12


SIGNIFICANCE = """
    static __declspec(noinline) int called(int x) { return x * 3; }
    static __declspec(noinline) int also_called(int x) { return x * 3; }
    int compared(int x) { return x * 3; }
    static const int only_read[] = {1, 2, 3};
    static const short also_read[] = {1, 0, 2, 0, 3, 0};
    static const char pointed_to[] = {1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0};
    int written[] = {5}, also_written[] = {5};
    const void *volatile sink;
    int main(int n) {
        sink = compared; sink = pointed_to;
        return called(n) + also_called(n) + only_read[n] + also_read[n + 1] + written[n]++ + also_written[n]++;
    }"""


@pytest.mark.parametrize(
    ("mode", "table", "functions", "constants"),
    [
        ("safeicf", "-faddrsig", 2, 2),
        ("icf", "-faddrsig", 1, 2),
        ("safeicf", "-fno-addrsig", 3, 3),
        ("icf", "-fno-addrsig", 1, 3),
    ],
)
def test_address_significance(mode, table, functions, constants):
    main = compile_source("main.c", SIGNIFICANCE, "-w", "-O1", "-ffunction-sections", "-fdata-sections", table)
    link_like_lld(main, *BARE, f"/opt:ref,{mode}")
    link(main, *BARE, f"/opt:ref,{mode}", "/map")
    at = map_symbols()
    assert len({at["called"], at["also_called"], at["compared"]}) == functions
    assert len({at["only_read"], at["also_read"], at["pointed_to"]}) == constants
    assert at["written"] != at["also_written"]


def test_a_folded_section_keeps_the_larger_alignment():
    at = addresses(calling("f", "g") + comdat("f", "ret") + comdat("g", ".p2align 8\nret"))
    assert at["f"] == at["g"] and at["g"] % 256 == 0
