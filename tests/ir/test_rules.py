"""LLVM's linking rules, one at a time. `link_like_peer` also compares the whole result with llvm-link's."""

import pytest

from tests.support.commands import run
from tests.support.ir import link, link_error, link_like_peer, modules


def flags(*triples):
    names = ", ".join(f"!{number}" for number in range(len(triples)))
    return f"!llvm.module.flags = !{{{names}}}\n" + "".join(
        f"!{number} = !{{{triple}}}\n" for number, triple in enumerate(triples)
    )


def comdat(kind, content):
    return f"$c = comdat {kind}\n@c = global {content}, comdat"


RULES = {
    "strong beats weak": ("@x = weak global i32 1", "@x = global i32 2", "@x = global i32 2"),
    "first weak stays": ("@x = weak global i32 1", "@x = weak global i32 2", "@x = weak global i32 1"),
    "visibility narrows": (
        "@x = external hidden global i32\n@p = global ptr @x",
        "@x = global i32 2",
        "@x = hidden global i32 2",
    ),
    "largest common": (
        "@x = common global i32 0, align 16",
        "@x = common global [2 x i32] zeroinitializer, align 4",
        "[2 x i32] zeroinitializer, align 16",
    ),
    "locals are renamed": (
        "@x = internal global i32 1\n@p = global ptr @x",
        "@x = global i32 2",
        "@x.2 = internal global i32 1",
    ),
    "first comdat": (comdat("any", "i32 1"), comdat("any", "i32 2"), "@c = global i32 1"),
    "largest comdat": (
        comdat("any", "i32 1") + "\n@gone = global i8 0, comdat($c)",
        comdat("largest", "i64 2"),
        "@c = global i64 2",
    ),
    "equal comdats": (comdat("exactmatch", "i32 1"), comdat("exactmatch", "i32 1"), "@c = global i32 1"),
    "all copies of a comdat": (
        "$c = comdat nodeduplicate\n@c = weak global i32 1, comdat",
        comdat("nodeduplicate", "i32 2"),
        "private global i32 1, comdat($c)",
    ),
    "alias keeps its aliasee": (
        "@x = global i32 1",
        "@x = weak global i32 2\n@a = alias i32, ptr @x",
        "@a = alias i32, ptr @x.1",
    ),
    "address of a lost block": (
        "@p = global ptr blockaddress(@f, %b)\ndefine weak void @f() { br label %b\nb: ret void }",
        "define void @f() { ret void }",
        "@p = global ptr inttoptr (i32 1 to ptr)",
    ),
    "ifunc": (
        "declare void @f()\n@p = global ptr @f",
        "@f = ifunc void (), ptr @r\ndefine internal ptr @r() { ret ptr null }",
        "@f = ifunc void (), ptr @r",
    ),
    "address spaces": (
        "@x = external global i32\n@p = global ptr @x",
        "@x = addrspace(1) global i32 1",
        "addrspacecast (ptr addrspace(1) @x to ptr)",
    ),
    "arrays append": (
        "@a = appending global [2 x i16] [i16 1, i16 -2]",
        "@a = appending global [1 x i16] zeroinitializer",
        "[i16 1, i16 -2, i16 0]",
    ),
    "structs merge": (
        "%a = type { i32 }\n@x = global %a zeroinitializer",
        "%b = type { i32 }\n@y = global %b zeroinitializer",
        "@y = global %a",
    ),
    "nocallback goes": ("declare void @f() nocallback\n@p = global ptr @f", "", "declare void @f()\n"),
    "named metadata": ('!n = !{!0}\n!0 = !{!"a"}', '!n = !{!0, !1}\n!0 = !{!"a"}\n!1 = !{!"b"}', "!n = !{!0, !1}"),
    "assembly": (
        'target triple = "armv7-linux"\nmodule asm "a"',
        'target triple = "thumbv7-linux"\nmodule asm "b"',
        '".thumb"\nmodule asm "b"',
    ),
    "newer Apple system": (
        'target triple = "arm64-apple-macosx11.0"',
        'target triple = "arm64-apple-macosx12.1"',
        "macosx12.1",
    ),
    "flag warning": (flags('i32 2, !"f", i32 1'), flags('i32 2, !"f", i32 2'), '!"f", i32 1'),
    "flag override": (flags('i32 1, !"f", i32 1'), flags('i32 4, !"f", i32 2'), '!"f", i32 2'),
    "flag requirement": (
        flags('i32 3, !"r", !{!"f", i32 1}', 'i32 1, !"f", i32 1'),
        flags('i32 1, !"f", i32 1'),
        '!"r"',
    ),
    "flag append": (flags('i32 5, !"f", !{i32 1}'), flags('i32 5, !"f", !{i32 1}'), "!{i32 1, i32 1}"),
    "flag append unique": (flags('i32 6, !"f", !{i32 1}'), flags('i32 6, !"f", !{i32 1, i32 2}'), "!{i32 1, i32 2}"),
    "flag max": (flags('i32 7, !"f", i32 1'), flags('i32 2, !"f", i32 2'), '!{i32 7, !"f", i32 2}'),
    "flag min": (flags('i32 8, !"f", i32 3'), flags('i32 1, !"g", i32 1'), '!"f", i32 0'),
}

CONFLICTS = {
    "duplicate symbol 'x'": ("@x = global i32 1", "@x = global i32 2"),
    "another selection kind": (comdat("any", "i32 1"), comdat("samesize", "i32 1")),
    "another size": (comdat("samesize", "i32 1"), comdat("samesize", "i64 1")),
    "other contents": (comdat("exactmatch", "i32 1"), comdat("exactmatch", "i32 2")),
    "differs in element type": ("@a = appending global [1 x i8] [i8 1]", "@a = appending global [1 x i16] [i16 1]"),
    "differs in linkage": ("@a = appending global [1 x i8] [i8 1]", "@a = global [1 x i8] [i8 1]"),
    "'f' is 1 in": (flags('i32 1, !"f", i32 1'), flags('i32 1, !"f", i32 2')),
    "merged differently": (flags('i32 1, !"f", i32 1'), flags('i32 7, !"f", i32 1')),
    "needs module flag 'f' to be 1": (
        flags('i32 3, !"r", !{!"f", i32 1}', 'i32 7, !"f", i32 1'),
        flags('i32 7, !"f", i32 2'),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_rule(rule):
    *texts, expected = RULES[rule]
    assert expected in link_like_peer(*modules(*texts))


@pytest.mark.parametrize("message", CONFLICTS)
def test_a_conflict_names_both_files(message):
    error = link_error(*modules(*CONFLICTS[message]))
    assert message in error and "a.bc" in error and "b.bc" in error


def test_different_targets_give_warnings():
    inputs = modules(
        'target triple = "x86_64-linux"\ntarget datalayout = "e"',
        'target triple = "riscv64-linux"\ntarget datalayout = "E"',
    )
    warnings = run("ferrule-ir-link", *inputs, "-o", "out.bc").err
    assert "triple is 'x86_64-linux' in a.bc and 'riscv64-linux' in b.bc" in warnings and "data layout" in warnings
    assert run("ferrule-ir-link", *inputs, "-o", "out.bc", "--suppress-warnings").err == ""


LIBRARY = "define void @used() { call void @helper() ret void }\ndefine void @helper() { ret void }\ndefine void @unused() { ret void }"
USER = "declare void @used()\ndefine void @main() { call void @used() ret void }"


def test_only_needed():
    text = link_like_peer("--only-needed", *modules(USER, LIBRARY))
    assert "define void @helper" in text and "@unused" not in text


def test_internalize_spares_what_is_marked_as_used():
    pinned = LIBRARY + "\n@llvm.used = appending global [1 x ptr] [ptr @unused]"
    text = link_like_peer("--internalize", *modules(USER, pinned))
    assert "define internal void @used" in text and "define void @main" in text and "define void @unused" in text


def test_override():
    first, second = modules("@x = global i32 1", "@x = global i32 2")
    assert "@x = global i32 2" in link_like_peer("--override", second, first)


def test_an_alias_may_not_lose_its_definition():
    first, second = modules("@x = global i8 1\n@a = alias i8, ptr @x", "@x = available_externally global i8 2")
    assert "a.bc: 'a' cannot stand for 'x' as it is in b.bc" in link_error(first, "--override", second)


def test_allow_duplicates_keeps_the_first():
    assert "@x = global i32 1" in link("--allow-duplicates", *modules("@x = global i32 1", "@x = global i32 2"))


def test_keep_struct_names():
    first = "%a = type { i32 }\n@x = global %a zeroinitializer"
    second = "%b = type { i32 }\n%a.7 = type { i32 }\n@y = global %b zeroinitializer\n@z = global %a.7 zeroinitializer"
    text = link("--keep-struct-names", *modules(first, second))
    assert "@y = global %b " in text and "@z = global %a " in text


def test_arrays_and_named_metadata_are_built_once():
    """Rebuilding them for each module is what takes quadratic time, and would leave each stage in the output."""
    (piece,) = modules(
        "@a = appending global [1 x ptr] [ptr @v]\n@v = internal global i8 0\n!n = !{!0}\n!0 = distinct !{}"
    )
    assert "[500 x ptr]" in link(*[piece] * 500)
    dump = run("llvm-bcanalyzer", "--dump", "out.bc").out
    assert dump.count("<AGGREGATE") == dump.count("<NAMED_NODE") == 1
