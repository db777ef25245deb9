"""Run every command of the ferrule that is installed beside this Python. It needs no compiler and no extra."""

import importlib.resources
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

RETURN = b"\xc3"
WINDOWS = "main.obj /entry:main /subsystem:console"
MACOS = "-arch x86_64 -platform_version macos 13.0 13.0 main.o"
# Each command, and something that it must print.
CHECKS = [
    ("ferrule --help", "ferrule-link"),
    (f"ferrule-link {WINDOWS} /debug /out:app.exe", ""),
    ("ld.ferrule -m i386pep main.obj -e main -o mingw.exe", ""),
    ("ferrule-lib main.obj /out:main.lib", ""),
    ("ferrule-lib main.lib /list", "main.obj"),
    (f"ld64.ferrule {MACOS} -o app", ""),
    ("ferrule-ir-link empty.a -o first.bc", ""),
    ("ferrule-ir-link first.bc first.bc -o both.bc", ""),
    ("ferrule-profdata merge run.proftext run.proftext -o runs.profdata", ""),
    ("ferrule-profdata show runs.profdata", "Maximum function count: 42"),
    ("ferrule size app.exe", "main.obj"),
    ("ferrule size mingw.exe app", "__TEXT,__text"),
    ("ferrule size app.exe --html app.html", ""),
    (f"ferrule why main -- ferrule-link {WINDOWS}", "the entry point"),
    (f"ferrule why main -- ld64.ferrule {MACOS}", "the entry point"),
    ("ferrule store --dir ../store add first .", "first"),
    ("ferrule store --dir ../store restore first ../restored", "restored"),
    ("ferrule store --dir ../store verify", "sound"),
    ("ferrule aliases ../aliases", ""),
    ("ferrule completion bash", "complete"),
    ("ccache-storage-ferrule --help", "ccache"),
]


def coff_object() -> bytes:
    """A header, a section of code, its one byte, a symbol and an empty string table."""
    header = struct.pack("<HHIIIHH", 0x8664, 1, 0, 61, 1, 0, 0)
    section = struct.pack("<8s8xII12xI", b".text", len(RETURN), 60, 0x6050_0020)
    return header + section + RETURN + struct.pack("<8sIhHBB", b"main", 0, 1, 0x20, 2, 0) + struct.pack("<I", 4)


def macho_object() -> bytes:
    """A header, a segment with a section of code, the symbol table's command, and what those point to."""
    header = struct.pack("<8I", 0xFEED_FACF, 0x100_0007, 3, 1, 2, 176, 0x2000, 0)
    segment = struct.pack("<II16x4Q4I", 0x19, 152, 0, 1, 208, 1, 7, 7, 1, 0)
    section = struct.pack("<16s16sQQI12xI12x", b"__text", b"__TEXT", 0, len(RETURN), 208, 0x8000_0400)
    table = struct.pack("<6I", 2, 24, 216, 1, 232, 8)
    symbol = struct.pack("<IBBHQ", 1, 0xF, 1, 0, 0)
    return header + segment + section + table + RETURN.ljust(8, b"\0") + symbol + b"\0_main\0\0"


def check(folder: Path) -> None:
    folder.mkdir()
    (folder / "main.obj").write_bytes(coff_object())
    (folder / "main.o").write_bytes(macho_object())
    (folder / "empty.a").write_bytes(b"!<arch>\n")
    (folder / "run.proftext").write_text("main\n7\n1\n21\n")
    environment = {**os.environ, "PATH": str(Path(sys.executable).parent)}
    for command, expected in CHECKS:
        done = subprocess.run(command.split(), cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode or expected not in done.stdout:
            sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    if (folder / "../restored/app.exe").read_bytes() != (folder / "app.exe").read_bytes():
        sys.exit("the store restored other bytes")


package = importlib.resources.files("ferrule")
if not package.joinpath("py.typed").is_file():
    sys.exit("py.typed is missing")
with tempfile.TemporaryDirectory() as scratch:
    check(Path(scratch, "work"))
print(f"{len(CHECKS)} commands ran with Python {sys.version.split()[0]}, from {package}")
