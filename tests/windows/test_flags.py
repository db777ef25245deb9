"""The less common flags."""

import json
import struct
from pathlib import Path

import pytest

from tests.support.commands import run, write
from tests.support.windows import (
    BARE,
    MINGW,
    START,
    X86,
    Image,
    assemble,
    comdat,
    compile_source,
    exports_of,
    import_library,
    imports_of,
    link,
    link_error,
    link_like_lld,
    map_symbols,
    mingw_link,
    read_object,
    wine,
)

CALLS_F = START + "call f\n"


def move(path, target):
    write(target, Path(path).read_bytes())
    Path(path).unlink()


def test_a_sysroot_has_the_newest_libraries_for_the_machine():
    for folder, dll in {
        "VC/Tools/MSVC/14.9.1/lib/x64": "old.dll",
        "VC/Tools/MSVC/14.38.1/lib/x64": "new.dll",
        "VC/Tools/MSVC/14.38.1/lib/x86": "narrow.dll",
    }.items():
        move(import_library(dll, "f"), f"root/{folder}/runtime.lib")
    move(import_library("system.dll", "g"), "root/Windows Kits/10/lib/10.0.22621.0/um/x64/System.Lib")
    arguments = assemble("main", CALLS_F + "call g\n"), "system.lib", "/defaultlib:RUNTIME", *BARE, "/winsysroot:root"
    for flags, dll in ((), b"new.dll"), (("/vctoolsversion:14.9.1",), b"old.dll"):
        link(*arguments, *flags)
        assert dll in Image("out.exe").data and b"system.dll" in Image("out.exe").data
    assert "  root/VC/Tools/MSVC/14.38.1/lib/x64\n" in link(*arguments, "/print-search-paths").out
    link(*arguments, "/timestamp:0", "/reproduce:case.tar")
    run("tar", "xf", "case.tar")
    run("ferrule-link", "@response.txt", cwd="case")
    assert Image("case/out.exe").data == Image("out.exe").data


def test_clangs_runtime_is_found_beside_the_compiler():
    Path(write("llvm/bin/clang-cl", "")).chmod(0o755)
    move(import_library("runtime.dll", "f"), "llvm/lib/clang/22/lib/windows/clang_rt.profile-x86_64.lib")
    path = {"PATH": f"{Path('llvm/bin').resolve()}:{Path(run('which', 'ferrule-link').out).parent}"}
    link(assemble("main", CALLS_F), *BARE, "/defaultlib:clang_rt.profile-x86_64.lib", env=path)
    assert imports_of("out.exe") == ["f"]


@pytest.mark.parametrize(
    "root",
    [
        "{name: /sdk, type: directory, contents: [{name: x.lib, type: file, external-contents: real/x.lib}]}",
        "{name: /sdk, type: directory-remap, external-contents: real}",
    ],
)
def test_an_overlay(root):
    move(import_library("x.dll", "f"), "real/x.lib")
    overlay = write("overlay.yaml", f"{{version: 0, roots: [{root}]}}")
    link_like_lld(assemble("main", CALLS_F), *BARE, "/libpath:/sdk", "/defaultlib:x", f"/vfsoverlay:{overlay}")


@pytest.mark.parametrize(
    "flags",
    [
        "/stub:stub.exe",
        "/sectionlayout:@layout.txt",
        "/cetcompat /cetcompatstrict /cetipvalidationrelaxed /cetdynamicapisinproc /hotpatchcompatible /functionpadmin",
        "/cetcompat /nodbgdirmerge",
        "/includeglob:unused_* /opt:ref",
        "/driver:wdm",
    ],
)
def test_the_image_equals_llds(flags):
    write("stub.exe", b"MZ" + bytes(range(99)))
    write("layout.txt", "; data first\r\n.data\r\n")
    main = assemble("main", START + ".data\n.quad main\n" + comdat("unused_one", "nop") + comdat("other", "int3"))
    plain = link_like_lld(main, *BARE).data
    assert link_like_lld(main, *BARE, *flags.split()).data != plain


def test_string_literals_share_their_tails():
    source = """const void *all[] = {"world", "hello world", L"ld", L"world", "other", ""};
                int main(void) { return *(char *)all[0]; }"""
    inputs = compile_source("a.c", source, "-O1"), compile_source("b.c", 'const char *last = "d";')
    assert link_like_lld(*inputs, *BARE).data.count(b"world") == 1
    assert link_like_lld(*inputs, *BARE, "/opt:nolldtailmerge").data.count(b"world") == 2


def test_only_code_that_was_compiled_for_hot_patching_is_padded():
    patchable = compile_source("a.c", "int main(void) { return 0; }", "-fms-hotpatch", "-g", "-gcodeview")
    link_like_lld(assemble("b", ".globl f\nf: ret\n"), patchable, *BARE, "/functionpadmin:20", "/map")
    assert [map_symbols()[name] & 0xFFF for name in ("f", "main")] == [0, 32]


def test_without_large_addresses_the_image_lies_low():
    main = assemble("main", ".globl main\nmain: mov $value, %eax\nmov (%rax), %eax\nret\n.data\nvalue: .long 7\n")
    link(main, *BARE, "/largeaddressaware:no")
    wine("out.exe", status=7)


def test_flags_that_contradict_each_other():
    assert "/FIXED cannot have a /DYNAMICBASE" in link_error(assemble("a", START), *BARE, "/fixed", "/dynamicbase")


def test_a_delay_loaded_dll_can_be_unloaded():
    inputs = (
        assemble("main", CALLS_F + ".globl __delayLoadHelper2\n__delayLoadHelper2: ret\n"),
        import_library("x.dll", "f"),
    )
    link(*inputs, *BARE, "/delayload:x.dll", "/delay:unload", "/delay:nobind")
    image = Image("out.exe")
    slots, copy = struct.unpack("<12xI8xI4x", image.read(*image.directories[13])[:32])
    assert copy not in (0, slots) and image.read(copy, 16) == image.read(slots, 16)


def test_reports_of_the_run():
    main = assemble("main", CALLS_F + comdat("a", "ret") + comdat("b", "nop") + ".cg_profile b, a, 9\n")
    import_library("x.dll", "f")
    reports = "--time-trace", "/print-symbol-order:order.txt", "/linkreprofullpathrsp:inputs.rsp"
    link(main, *BARE, "/defaultlib:x", "/opt:noref", *reports)
    events = {event["name"]: event for event in json.loads(Path("out.exe.time-trace").read_text())["traceEvents"]}
    assert events["load inputs"]["ts"] + events["load inputs"]["dur"] <= events["lay out"]["ts"]
    assert Path("order.txt").read_text() == "b\na\n"
    assert Path("inputs.rsp").read_text() == f'"{Path.cwd()}/main.obj"\n"/defaultlib:{Path.cwd()}/x.lib"\n'


def test_the_printed_order_names_static_functions():
    functions = [comdat(name, "ret").replace(f".globl {name}\n", "") for name in "abc"]
    link(
        assemble("main", START + "".join(functions)),
        *BARE,
        "/opt:noref",
        f"/order:@{write('wanted', 'c')}",
        "/print-symbol-order:order.txt",
    )
    assert Path("order.txt").read_text() == "c\n"


def test_the_summary_names_the_types_that_cost_most():
    source = "struct S { int a_long_name, another_long_name; } %s;"
    inputs = [compile_source(f"{name}.c", source % name, "-g", "-gcodeview") for name in ("main", "b")]
    ours, llds = (
        run(linker, *inputs, *BARE, "/debug:noghash", "/summary").out.splitlines()
        for linker in ("ferrule-link", "lld-link")
    )
    assert [line for line in ours if line in llds] == llds[:-1]


def test_thin_and_unindexed_libraries():
    member = assemble("objects/f", ".globl f\nf: ret\n")
    Path("libs").mkdir()
    for flag in ("/llvmlibthin", "/llvmlibindex:no"):
        run("ferrule-lib", flag, member, "/out:libs/x.lib")
        link_like_lld(assemble("main", CALLS_F), "/wholearchive:libs/x.lib", *BARE)
        assert (b".text" in Path("libs/x.lib").read_bytes()) == (flag != "/llvmlibthin")
        assert ("f in " in run("llvm-nm", "--print-armap", "libs/x.lib").out) == (flag == "/llvmlibthin")


def test_a_second_name_in_an_import_library():
    run("ferrule-lib", "/machine:x64", "/def:" + write("x.def", "EXPORTS\ng\nf == g\n"))
    assert "export as" not in read_object("x.lib")
    link_like_lld(assemble("main", CALLS_F), "x.lib", *BARE)
    assert imports_of("out.exe") == ["g"]


def test_mingw_can_keep_archives_out_of_the_exports():
    run("llvm-ar", "rcs", "libinner.a", compile_source("inner.c", "int inner(void) { return 1; }", target=MINGW))
    outer = write("outer.c", "int inner(void); int outer(void) { return inner(); }")
    for flags, exported in ((), {"inner", "outer"}), (("-Wl,--exclude-libs,ALL",), {"outer"}):
        mingw_link("-shared", outer, "-L.", "-linner", "-o", "x.dll", *flags, driver="clang")
        assert set(exports_of("x.dll")) == exported


def test_mingws_other_flags():
    function = assemble("f", '.globl "_f@4", _unused\n"_f@4": ret\n', X86)
    dll = "ld.ferrule", "-m", "i386pe", "--shared", "--Xlink=/noentry", function
    run(*dll, "--add-stdcall-alias", "-o", "cygx.dll")
    assert set(exports_of("cygx.dll")) == {"f", "f@4"}
    assert run(*dll, "-L.", "-lx", "--dll-search-prefix=cyg", "-###").out.endswith(" f.obj ./cygx.dll\n")
    twice = *dll, write("g.obj", Path(function).read_bytes()), "--allow-multiple-definition"
    run(*twice)
    assert "duplicate symbol" in run(*twice, "--no-allow-multiple-definition", status=1).err


def test_the_exception_table_does_not_depend_on_threads():
    """Entries for one address are what an unstable sort would shuffle."""
    source = '.section .pdata,"dr"\n' + "".join(f".rva main, main + {n}, main\n" for n in range(3000))
    inputs = [
        assemble("main", START),
        assemble("a", source),
        *(write(f"{n}.obj", Path("a.obj").read_bytes()) for n in range(3)),
    ]
    images = set()
    for threads in (1, 2, 8):
        link(*inputs, *BARE, "/Brepro", f"/threads:{threads}")
        images.add(Image("out.exe").data)
    assert len(images) == 1


@pytest.mark.parametrize("linker", ["ferrule-link", "lld-link"])
def test_a_disallowed_library_is_not_a_default_one(linker):
    run("llvm-lib", assemble("f", ".globl f\nf: ret\n"), "/out:f.lib")
    directive = '.section .drectve,"yn"\n.ascii "%s"\n'
    main = assemble("main", ".globl main\nmain: call f\n" + directive % "/defaultlib:f.lib")
    run(linker, main, *BARE, "/disallowlib:other.lib")
    for way in ([main, "/disallowlib:f.lib"], [assemble("first", directive % "/disallowlib:f.lib"), main]):
        assert "undefined symbol: f" in run(linker, *way, *BARE, status=1).err
