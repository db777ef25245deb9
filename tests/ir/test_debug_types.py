import pytest

from ferrule.core.errors import Diagnostics
from ferrule.ir.link import link as link_as_library
from ferrule.ir.options import Options
from tests.support.commands import run
from tests.support.ir import compile_bitcode, disassemble, link_like_peer, modules


def composite(fields, tag="DW_TAG_structure_type"):
    return f'!types = !{{!0}}\n!0 = !DICompositeType(tag: {tag}, identifier: "T", {fields})'


def users(*definitions, flags=()):
    return [
        compile_bitcode(
            f"{name}.cpp", f"{definition}\nint {name}(T *t) {{ return sizeof *t; }}", "-g", "-fstandalone-debug", *flags
        )
        for name, definition in zip(("one", "two"), definitions, strict=True)
    ]


def test_the_first_definition_wins_and_replaces_a_declaration():
    text = link_like_peer(
        *modules(composite("flags: DIFlagFwdDecl"), composite('name: "first"'), composite('name: "second"'))
    )
    assert text.count("DICompositeType") == 1 and '"first"' in text


def test_another_tag_stays_separate():
    text = link_like_peer(*modules(composite('name: "s"'), composite('name: "u"', "DW_TAG_union_type")))
    assert text.count("DICompositeType") == 2


def test_members_are_known_by_name():
    member = '\n!members = !{{!1, !2}}\n!1 = !DIDerivedType(tag: DW_TAG_member, name: "m", scope: !0, baseType: null, line: {0}, file: !3)\n!2 = !DISubprogram(linkageName: "f", scope: !0, line: {0}, file: !3, spFlags: 0)\n!3 = !DIFile(filename: "f", directory: "")'
    text = link_like_peer(*modules(*(composite("size: 8") + member.format(line) for line in (1, 2))))
    assert text.count("DW_TAG_member") == text.count("DISubprogram") == 1


def test_the_command_uniques_types_and_the_library_only_on_request():
    inputs = users(*["struct T { int a; T *next; };"] * 2)
    assert link_like_peer(*inputs).count('name: "T"') == 1
    assert link_like_peer("--disable-debug-info-type-map", *inputs).count('name: "T"') == 2
    options = Options()
    options.inputs, options.output = inputs, "library.bc"
    for copies in (2, 1):
        link_as_library(options, Diagnostics())
        assert disassemble("library.bc").count('name: "T"') == copies
        options.unique_debug_types = True


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        ("struct T { int a; };", "struct T { int a, b; };", "its size is 4 bytes in one and 8 in the other"),
        ("struct T { int a, b; };", "struct T { int b, a; };", "one has member 'a' where the other has member 'b'"),
        ("struct T { int a; };", "struct T { float a; };", "member 'a' differs"),
        ("struct T { int a; char b; };", "struct T { int a; char b, c; };", "only one has member 'c'"),
        ("enum T { A, B };", "enum T { A, B = 5 };", "enumerator 'B' differs"),
    ],
)
def test_warn_odr_names_both_definitions(first, second, difference):
    inputs = users(first, f"\n\n{second}")
    assert run("ferrule-ir-link", *inputs, "-o", "out.bc").err == ""
    warning = run("ferrule-ir-link", "--warn-odr", *inputs, "-o", "out.bc").err
    assert f"type 'T' has two definitions, at one.cpp:1 (one.bc) and at two.cpp:3 (two.bc): {difference}\n" in warning


def test_warn_odr_is_quiet_about_what_compilers_vary():
    """Only one module instantiates the method, and only one sees the class that the member points to."""
    common = "struct K; struct T { K *k; template <class X> int f() { return 0; } };"
    inputs = users(common, f"{common} struct K {{ virtual void g(); }}; void K::g() {{ T().f<int>(); }}")
    assert run("ferrule-ir-link", "--warn-odr", *inputs, "-o", "out.bc").err == ""
