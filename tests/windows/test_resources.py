import re
from pathlib import Path
from xml.etree import ElementTree

from tests.support.commands import run, write
from tests.support.windows import (
    BARE,
    MINGW,
    START,
    assemble,
    compile_source,
    link,
    link_error,
    mingw_link,
    read_object,
    wine,
)

READER = r"""
    #include <stdio.h>
    #include <windows.h>
    int main(int count, char **names) {
        for (int n = 1; n + 1 < count; n += 2) {
            HRSRC found = FindResourceA(NULL, names[n + 1], names[n]);
            printf("%.*s\n", found ? (int)SizeofResource(NULL, found) : 4, found ? (char *)LoadResource(NULL, found) : "none");
        }
    }"""
USERS_MANIFEST = """<?xml version="1.0" encoding="UTF-8"?>
<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0">
  <trustInfo xmlns="urn:schemas-microsoft-com:asm.v3"><security><requestedPrivileges>
    <requestedExecutionLevel level="highestAvailable"/></requestedPrivileges></security></trustInfo>
  <description>café</description>
</assembly>"""


def resource_file(name, script):
    run("llvm-rc", "/no-preprocess", f"/FO{name}.res", write(f"{name}.rc", script))
    return f"{name}.res"


def resources_like_llds(*arguments):
    """Return the listing of the resources, less where each lies."""
    listings = []
    for linker in ("lld-link", "ferrule-link"):
        run(linker, *arguments, "/out:out.exe")
        listings.append(re.sub(r".*(Offset|RVA|Address): .*", "", read_object("--coff-resources", "out.exe")))
    assert listings[0] == listings[1]
    return listings[1]


def test_resource_files_equal_llds():
    files = (
        resource_file("a", 'GREETING RCDATA { "hello" }\n7 RCDATA { "seven" }'),
        resource_file("b", '1 MINE { "own" }'),
    )
    assert "|seven|" in resources_like_llds(assemble("main", START), *files, *BARE)


def test_a_program_finds_the_resources_of_files_and_objects():
    run("llvm-cvtres", "/machine:x64", "/out:b.obj", resource_file("b", '7 RCDATA { "from cvtres" }'))
    run(f"{MINGW}-windres", write("c.rc", 'ZED MINE { "from windres" }'), "-O", "coff", "-o", "c.o")
    inputs = (
        compile_source("main.c", READER, target=MINGW),
        resource_file("a", 'GREETING RCDATA { "from a file" }'),
        "b.obj",
        "c.o",
    )
    mingw_link(*inputs, "-o", "a.exe", "-Wl,--Xlink=/manifest:embed", driver="clang")
    out = wine("a.exe", "#10", "GREETING", "#10", "#7", "MINE", "ZED", "#10", "#8", "#24", "#1")
    assert out.startswith("from a file\nfrom cvtres\nfrom windres\nnone\n<?xml") and "asInvoker" in out


def test_duplicate_resources():
    inputs = assemble("main", START), *(resource_file(name, '7 RCDATA { "x" }') for name in "ab"), *BARE
    assert (
        "duplicate resource: type 10, name 7, language 1033\n>>> defined in a.res\n>>> defined in b.res"
        in link_error(*inputs)
    )
    link(*inputs, "/force:multipleres")


def test_generated_manifests_equal_llds():
    flags = (
        "/manifestuac:level='requireAdministrator' uiAccess='true'",
        "/manifestdependency:type='win32' name='Common'",
    )
    main = assemble("main", START)
    link(main, *BARE, *flags, "/manifest:embed,id=3")
    assert "Name: (ID 3)" in read_object("--coff-resources", "out.exe")
    run("lld-link", main, *BARE, *flags, "/manifest", "/manifestfile:lld.manifest")
    link(main, *BARE, *flags, "/manifest")
    assert Path("out.exe.manifest").read_text() == Path("lld.manifest").read_text()


def test_a_users_manifest_is_merged_in():
    flags = (
        f"/manifestinput:{write('app.manifest', USERS_MANIFEST.encode('utf-8-sig'))}",
        "/manifestdependency:name='a&amp;b'",
    )
    link(assemble("main", START), *BARE, "/manifest:embed", *flags)
    data = Path("out.exe").read_bytes()
    root = ElementTree.fromstring(data[data.index(b"<?xml") : data.rindex(b"</assembly>") + len("</assembly>")])
    (level,) = root.iterfind(".//{*}requestedExecutionLevel")
    assert level.attrib == {"level": "highestAvailable", "uiAccess": "false"}
    assert root.find("{*}description").text == "café" and root.find(".//{*}assemblyIdentity").get("name") == "a&b"


def test_a_flags_text_cannot_add_markup():
    assert "expected attributes" in link_error(assemble("main", START), *BARE, "/manifestdependency:a='1'/><evil")
