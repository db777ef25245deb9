import re
import struct
from pathlib import Path

from tests.support.commands import run, write
from tests.support.pdb import differences
from tests.support.windows import (
    X86,
    assemble,
    compile_source,
    exports_of,
    import_library,
    link,
    link_error,
    link_like_lld,
    read_object,
    wine,
)

MINGW32 = "i686-w64-mingw32"
CONVENTIONS = """
    __declspec(dllexport) int plain(int x) { return x + 1; }
    __declspec(dllexport) int __stdcall standard(int x) { return x + 2; }
    int __stdcall named(int x) { return x + 3; }
    int __fastcall fast(int x) { return x + 4; }"""
SAFE = "@feat.00 = 1\n"


def test_decorated_names_in_a_dll():
    library = compile_source("library.c", CONVENTIONS, target=X86)
    link_like_lld(
        library, "/dll", "/noentry", "/export:named", f"/def:{write('x.def', 'EXPORTS fast')}", out="library.dll"
    )
    assert exports_of("library.dll").keys() == {"plain", "_standard@4", "named", "fast"}
    user = "int plain(int); int __stdcall standard(int); int __stdcall named(int); int __fastcall fast(int); void __stdcall ExitProcess(int);"
    user += "void __stdcall start(void) { ExitProcess(plain(standard(named(fast(30))))); }"
    system = import_library("kernel32.dll", "ExitProcess@4", machine="i386")
    link_like_lld(
        compile_source("main.c", user, target=X86), "library.lib", system, "/entry:start", "/subsystem:console"
    )
    wine("out.exe", status=40)


def test_a_mingw_program_with_exceptions_and_a_dll():
    source = (
        '#include <stdexcept>\nint value = 5; extern "C" void __stdcall fail(int) { throw std::runtime_error("no"); }'
    )
    flags = "-specs=" + write("specs", "*linker:\nld.ferrule\n"), "-static"
    run(
        f"{MINGW32}-g++-posix",
        *flags,
        "-shared",
        write("a.cpp", source),
        "-o",
        "a.dll",
        "-Wl,--kill-at,--out-implib=a.lib",
    )
    assert exports_of("a.dll").keys() >= {"fail", "value"}
    user = (
        "#include <iostream>\nextern int value; int main() { try { throw value; } catch (int n) { std::cout << n; } }"
    )
    run(f"{MINGW32}-g++-posix", *flags, write("b.cpp", user), "a.lib", "-o", "b.exe")
    assert wine("b.exe") == "5"


def test_safe_exception_handlers():
    def handler(name):
        return f".def {name}; .scl 2; .type 32; .endef\n.globl {name}\n{name}: ret\n.safeseh {name}\n"

    configuration = ".data\n.globl __load_config_used\n__load_config_used: .long 72\n.zero 60\n.long ___safe_se_handler_table, ___safe_se_handler_count\n"
    safe = assemble("safe", SAFE + handler("_main") + handler("_other") + configuration, X86)
    image = link_like_lld(safe, "/entry:main")
    table, count = struct.unpack_from("<II", image.sections[".data"], 64)
    assert struct.unpack(f"<{count}I", image.read(table - image.base, 4 * count)) == (0x1000, 0x1001)
    assert "/SAFESEH: unsafe.obj was not built for it" in link_error(
        safe, assemble("unsafe", "nop", X86), "/entry:main", "/safeseh"
    )


def test_frame_data():
    source = "int __attribute__((noinline)) f(int x) { volatile int a[9]; return a[x]; } int main(int n) { return f(n) + 1; }"
    main = compile_source("a.c", source, "-w", "-O1", "-g", "-gcodeview", "-ffunction-sections", target=X86)
    dumps = []
    for linker in ("lld-link", "ferrule-link"):
        run(linker, main, "/entry:main", "/debug")
        Path("a.pdb").rename(f"{linker}.pdb")
        dumps.append(run("llvm-pdbutil", "dump", "--fpo", f"{linker}.pdb").out)
    assert dumps[0] == dumps[1] and len(re.findall(r"\.raSearch", dumps[0])) > 2
    assert list(differences("ferrule-link.pdb", "lld-link.pdb")) == []


def test_thread_local_storage():
    directory = ".data\n.globl __tls_used\n__tls_used: .zero 24\n"
    link(
        assemble(
            "a", SAFE + ".globl _main\n_main: ret\n" + directory + '.section .tls,"dw"\n.p2align 5\n.long 1\n', X86
        ),
        "/entry:main",
    )
    assert "IMAGE_SCN_ALIGN_32BYTES" in read_object("--coff-tls-directory", "out.exe")
