import json
import os
import re
from pathlib import Path

import pytest

from ferrule.api import FerruleError, report
from tests.support import macho, windows
from tests.support.commands import run, write

SOURCES = {
    "main.cpp": "namespace app { int start(int); }\nint main() {\n  return app::start(1);\n}\n",
    "start.cpp": "namespace json { int parse(const char *); int dump(); }\nstatic int load() {\n  return json::parse(0);\n}\n"
    "namespace app { int start(int) {\n  return load();\n}\nint unused() { return json::dump(); } }\n",
    "parse.cpp": "namespace json {\nint parse(const char *) { return 1; }\nint parse(long) { return 2; } }\n",
    "dump.cpp": "namespace json { int dump() { return 3; } }\n",
    "spare.cpp": "namespace json { int spare() { return 4; } }\n",
}
FLAVOURS = ["link", "mingw", "macho"]


def command_for(flavour, *flags, sources=SOURCES, strip=True):
    """The first source is linked, and the rest are a library."""
    if flavour == "macho":
        main, *members = (macho.build(name, source, "-g", *flags) for name, source in sources.items())
        inputs = main, macho.archive("libx.a", *members), write("libSystem.tbd", macho.SYSTEM)
        return [
            "ld64.ferrule",
            "-arch",
            "arm64",
            "-platform_version",
            "macos",
            "13",
            "13",
            *inputs,
            *["-dead_strip"] * strip,
        ]
    target, debug = (windows.MSVC, "-gcodeview") if flavour == "link" else (windows.MINGW, "-gdwarf")
    flags = "-g", debug, "-ffunction-sections", "-fno-exceptions", *flags
    main, *members = (windows.compile_source(name, source, *flags, target=target) for name, source in sources.items())
    run("llvm-ar", "rcs", "libx.a", *members)
    if flavour == "link":
        return ["ferrule-link", "@" + write("link.rsp", f"{main} libx.a /entry:main /debug"), *["/opt:ref"] * strip]
    return ["ld.ferrule", "-m", "i386pep", main, "-L.", "-lx", "-e", "main", *["--gc-sections"] * strip]


def one(name, command):
    (found,) = report.why(name, command).explanations
    return found


def outline(chain):
    """Leave out what differs between the platforms: the spelling of signatures, and folders."""
    return [
        (step.relation, re.search(r"([\w:]+)(\(|$)", step.symbol)[1], step.line and os.path.basename(step.line))
        for step in chain.steps
    ]


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_what_keeps_a_symbol_and_what_loaded_its_member(flavour):
    command = command_for(flavour)
    before = sorted(Path().iterdir())
    kept, stripped = report.why("json::parse", command).explanations
    assert (
        (kept.status, stripped.status) == ("kept", "stripped") and "char const" in kept.name and "long" in stripped.name
    )
    assert kept.line.endswith("parse.cpp:2") and "libx.a(parse.o" in kept.file and not kept.kept_anyway
    assert outline(kept.kept) == [
        ("referenced by", "load", "start.cpp:3"),
        ("referenced by", "app::start", "start.cpp:6"),
        ("referenced by", "main", "main.cpp:3"),
    ]
    assert kept.kept.end == "needed as the entry point"

    # A member is loaded for a reference that is later stripped.
    dump = one("dump", command)
    assert dump.status == "stripped" and dump.loaded.end == "in an object on the command line"
    assert outline(dump.loaded) == [
        ("loaded for", "json::dump", None),
        ("referenced by", "app::unused", "start.cpp:8"),
        ("loaded for", "app::start", None),
        ("referenced by", "main", "main.cpp:3"),
    ]
    member = "dump.o" if flavour == "macho" else "dump.obj"
    assert one(member, command).loaded == one(f"libx.a({member})", command).loaded == dump.loaded
    assert report.why("libx.a", command).matches == 3
    assert one("spare", command).status == "not loaded" and one("load", command).status == "kept"
    assert one("parse(long)", command) == stripped and report.why("json::*", command, limit=1).matches == 3
    assert one("?parse@json@@YAHJ@Z" if flavour == "link" else "_ZN4json5parseEl", command) == stripped

    out = run("ferrule", "why", "json::parse", "--", *command).out
    assert re.search(r"referenced by .*app::start\(int\)\n +at \S*start.cpp:6, in \S*libx.a\(start.o", out)
    assert re.search(r"libx.a\(parse.o(bj)?\) is loaded for .*json::parse", out) and "is stripped" in out
    document = json.loads(run("ferrule", "why", "--json", "-n", "1", "parse", "--", *command).out)
    assert document["matches"] == 2 and document["explanations"][0]["kept"]["steps"][-1]["symbol"] == "main"
    assert [path for path in sorted(Path().iterdir()) if path.name != "cache"] == before


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_without_stripping_and_with_whole_archives(flavour):
    command = command_for(flavour, strip=False)
    dump = one("dump", command)
    assert dump.status == "kept" and dump.kept is None and "nothing is stripped without" in dump.kept_anyway
    whole = {"link": "/wholearchive", "mingw": "--whole-archive", "macho": "-all_load"}[flavour]
    assert re.search("whole of its archive|-all_load", one("spare", [command[0], whole, *command[1:]]).loaded.end)
    required = {
        "link": ["/include:?spare@json@@YAHXZ"],
        "mingw": ["--require-defined=_ZN4json5spareEv"],
        "macho": ["-u", "__ZN4json5spareEv"],
    }
    spare = one("spare", command + required[flavour])
    assert spare.kept.end == spare.loaded.end and spare.kept.end in ("needed as /INCLUDE", "needed as -u")


@pytest.mark.parametrize("flavour", ["link", "macho"])
def test_undefined_and_imported_symbols_and_initialisers(flavour):
    main = 'extern "C" int report(), missing();\nint early();\nint value = early();\nint main() {\n  return report() + missing();\n}\n'
    command = command_for(flavour, sources={"main.cpp": main, "early.cpp": "int early() { return 1; }"})
    command += [windows.import_library("system.dll", "report")] if flavour == "link" else []
    missing, imported = one("missing", command), report.why("report", command).explanations[-1]
    assert (missing.status, imported.status) == ("undefined", "imported") and "ystem" in imported.file
    assert outline(missing.kept) == outline(imported.kept) == [("referenced by", "main", "main.cpp:5")]
    assert re.search("always kept|run at start-up", one("early", command).kept.end)


@pytest.mark.parametrize("kind", ["thin", "full"])
@pytest.mark.parametrize("flavour", ["link", "macho"])
def test_bitcode_members(flavour, kind):
    command = command_for(flavour, f"-flto={kind}", "-O0")
    before = set(Path().iterdir())
    command += ["/lldsavetemps"] if flavour == "link" else ["-save-temps", "-object_path_lto", "objects"]
    found = one("parse.o" if flavour == "macho" else "parse.obj", command)
    assert [step[1] for step in outline(found.loaded) if step[0] == "loaded for"] == ["json::parse", "app::start"]
    assert (
        one("parse(char const*)", command).loaded == found.loaded
        and one("parse(long)", command).status == "optimised away"
    )
    assert one("app::start", command).kept.steps[-1].symbol == "main" and set(Path().iterdir()) - before <= {
        Path("cache")
    }


def test_a_section_is_kept_whole():
    source = "int idle() { return 1; }\nint inner() { return 2; }\nint outer() { return inner(); }\n"
    command = [
        "lld-link",
        "/entry:main",
        windows.compile_source("main.c", "int outer(); int main() { return outer(); }"),
        windows.compile_source("all.c", source),
    ]
    assert [step[:2] for step in one("idle", command).kept.steps] == [
        ("in one section with", "outer"),
        ("referenced by", "main"),
    ]
    assert [step[:2] for step in one("inner", command).kept.steps] == [
        ("referenced by", "outer"),
        ("referenced by", "main"),
    ]
    assert "not a COMDAT" in one("idle", command).kept_anyway


def test_it_agrees_with_why_live():
    command = command_for("macho")
    lines = run(*command, "-demangle", "-why_live", "__ZN4json5parseEPKc").out.splitlines()
    steps = one("parse(char const*)", command).kept.steps
    assert [line.strip().removeprefix("_") for line in lines[1:]] == [
        f"{step.symbol} from {step.file}" for step in steps
    ]


@pytest.mark.parametrize(
    "driver", [["clang", f"--target={windows.MINGW}", "-fuse-ld=ferrule"], [f"{windows.MINGW}-gcc-posix"]]
)
def test_a_compiler_driver_is_asked_for_its_link(driver):
    main = windows.compile_source(
        "main.c", "int puts(const char *);\nint main() { return puts(0); }", target=windows.MINGW
    )
    assert re.search(
        r"libmsvcrt.a\(.*\) is loaded for puts\n  referenced by main",
        run("ferrule", "why", "puts", "--", *driver, main).out,
    )
    assert "main.c would have to be compiled" in run("ferrule", "why", "puts", "--", *driver, "main.c", status=1).err
    assert not Path("a.exe").exists()


def test_mistakes():
    command = [
        "ferrule-link",
        windows.assemble("main", windows.START + ".globl compress\ncompress: ret"),
        *windows.BARE,
    ]
    assert "did you mean compress?" in run("ferrule", "why", "compres", "--", *command, status=1).err
    assert "give the link command after --" in run("ferrule", "why", "main", *command, status=2).err
    for wrong, message in (
        (["touch", "x"], "touch is not a linker"),
        ([*command, "gone.obj"], "gone.obj"),
        (["ld64.lld"], "-arch"),
    ):
        with pytest.raises(FerruleError, match=message):
            report.why("main", wrong)
    assert not Path("x").exists()
