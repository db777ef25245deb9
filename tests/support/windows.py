"""Making, linking, inspecting and running Windows programs, in the current folder."""

import re
import shutil
import struct
from contextlib import chdir
from functools import cache
from pathlib import Path

from ferrule.linkers.pe.flags import FlagReader
from ferrule.linkers.pe.options import Options
from tests.support.commands import ROOT, cache_lock, run, write

MSVC = "x86_64-pc-windows-msvc"
X86 = "i686-pc-windows-msvc"
ARM64 = "aarch64-pc-windows-msvc"
MINGW = "x86_64-w64-mingw32"
START = ".text\n.globl main\nmain: ret\n"
BARE = ("/entry:main", "/subsystem:console")
WINE_DID_NOT_START = "ShellExecuteEx failed: Internal error"  # it says this once in a while, even of a sound program
SYSTEM_LIBRARIES = """
    advapi32 bcrypt comdlg32 dbghelp gdi32 kernel32 ntdll ole32 oleaut32 shell32 user32 userenv uuid winspool ws2_32
""".split()
C_FUNCTIONS = """
    exit memcmp memcpy memmove memset printf puts strlen wcslen _CxxThrowException __C_specific_handler __CxxFrameHandler3
""".split()


def assemble(name, source, triple=MSVC):
    run("llvm-mc", f"--triple={triple}", "--filetype=obj", write(f"{name}.s", source), "-o", f"{name}.obj")
    return f"{name}.obj"


def compile_source(name, source, *flags, target=MSVC):
    output = str(Path(name).with_suffix(".obj"))
    run("clang", f"--target={target}", *flags, "-c", write(name, source), "-o", output)
    return output


def comdat(name, body, selection="discard", section=".text", flags="xr"):
    return f'.section {section},"{flags}",{selection},{name}\n.globl {name}\n{name}:\n{body}\n'


def import_library(dll, *exports, machine="i386:x86-64"):
    stem = Path(dll).stem
    definition = write(f"{stem}.def", "\n".join([f"LIBRARY {dll}", "EXPORTS", *exports]))
    run("llvm-dlltool", "-k", "-m", machine, "-d", definition, "-l", f"{stem}.lib")
    return f"{stem}.lib"


def make_msvc_libraries(folder):
    """Fill a folder with stand-ins for Microsoft's libraries, which cannot be had here."""
    with chdir(folder):
        source = (ROOT / "tests/windows/runtime.c").read_text()
        parts = [compile_source(f"{part}.c", source, f"-D{part}") for part in ("START", "DLL", "DATA")]
        parts += [import_library("msvcrt.dll", *C_FUNCTIONS), import_library("ntdll.dll", "__chkstk")]
        for name in ("libcmt", "msvcrtd", "msvcrt"):
            run("ferrule-lib", f"/out:{name}.lib", *parts)
        run("ferrule-lib", "/llvmlibempty", "/out:oldnames.lib")
        for name in SYSTEM_LIBRARIES:
            shutil.copy(f"/usr/{MINGW}/lib/lib{name}.a", f"{name}.lib")


def link(*arguments, out="out.exe", **options):
    return run("ferrule-link", f"/out:{out}", *arguments, **options)


def options_for(*arguments):
    options = Options()
    for argument in arguments:
        FlagReader(options).apply(argument)
    return options


def link_error(*arguments):
    return link(*arguments, status=1).err


def link_like_lld(*arguments, out="out.exe"):
    """Link with both linkers, and insist on the same bytes. ferrule's output is left in place."""
    run("lld-link", f"/out:{out}", "/timestamp:0", *arguments)
    expected = Image(out)
    link("/timestamp:0", *arguments, out=out)
    image = Image(out)
    assert image.sections == expected.sections
    assert image.data == expected.data
    return image


def mingw_link(*arguments, driver="clang++"):
    return run(driver, f"--target={MINGW}", "-fuse-ld=ferrule", *arguments)


@cache
def wine_environment():
    with cache_lock("wine-prefix") as prefix:
        environment = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        prefix.mkdir(exist_ok=True)
        run("wineserver", "--persistent=20", env=environment, status=None)  # it fails if one is running already
        run("wine", "wineboot", env=environment)
    runtime = Path(run(f"{MINGW}-g++-posix", "-print-libgcc-file-name").out.strip()).parent
    return {**environment, "WINEPATH": f"{runtime};/usr/{MINGW}/lib"}


def wine(*command, status=0):
    result = run("wine", *command, env=wine_environment(), status=None)
    if WINE_DID_NOT_START in result.out + result.err:
        result = run("wine", *command, env=wine_environment(), status=None)
    assert status in (None, result.status), f"{command} exited with {result.status}\n{result.out}{result.err}"
    return result.out


def read_object(*arguments):
    return run("llvm-readobj", *arguments).out


def exports_of(path):
    found = re.findall(r"Ordinal: (\d+)\n\s*Name: ?(.*)", read_object("--coff-exports", path))
    return {name: int(ordinal) for ordinal, name in found if name}


def imports_of(path):
    return re.findall(r"Symbol: (\S*) \(", read_object("--coff-imports", path))


def map_symbols(path="out.map"):
    """Return each symbol's address, from a /MAP file."""
    rows = re.findall(r"^ \w{4}:\w{8} +(\S+) +(\w{16}) ", Path(path).read_text(), re.MULTILINE)
    return {name: int(address, 16) for name, address in rows}


class Image:
    def __init__(self, path):
        self.data = Path(path).read_bytes()
        header = struct.unpack_from("<I", self.data, 0x3C)[0] + 4
        count, self.time_stamp, symbols, symbol_count, optional_size = struct.unpack_from("<2xHIIIH", self.data, header)
        self.base = struct.unpack_from("<Q" if optional_size == 240 else "<4xI", self.data, header + 44)[0]
        directories = header + 20 + optional_size - 8 * 16
        self.directories = [struct.unpack_from("<II", self.data, directories + 8 * number) for number in range(16)]
        self.sections, self.rvas, self.flags = {}, {}, {}
        for number in range(count):
            fields = struct.unpack_from("<8sIIII12xI", self.data, header + 20 + optional_size + 40 * number)
            name, size, rva, raw_size, offset, flags = fields
            name = name.rstrip(b"\0")
            if name.startswith(b"/"):
                name = self.data[symbols + 18 * symbol_count + int(name[1:]) :].partition(b"\0")[0]
            self.sections[name.decode()] = self.data[offset : offset + min(size, raw_size)].ljust(size, b"\0")
            self.rvas[name.decode()], self.flags[name.decode()] = rva, flags

    def read(self, rva, size):
        name = max((start, name) for name, start in self.rvas.items() if start <= rva)[1]
        return self.sections[name][rva - self.rvas[name] :][:size]
