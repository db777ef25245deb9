"""What goes wrong around a command never leaves a partial output under its name, nor harms the old one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.interrupting import MISHAPS, OLD
from tests.support import ir, macho, windows
from tests.support.commands import FERRULE_BIN, ROOT, run, write
from tests.support.profiles import text_profile

SOURCE = "int table[8000] = {1, 2, 3}; int main(void) { return table[1]; }"  # long enough to be mapped


def windows_link():
    path = windows.compile_source("main.c", SOURCE, "-g", "-gcodeview")
    return path, "ferrule-link", path, "/dll", "/noentry", "/export:main", "/debug", "/Brepro", "/map", "/out:out.dll"


def library():
    path = windows.compile_source("main.c", SOURCE)
    return path, "ferrule-lib", path, "/out:out.lib"


def macho_link():
    path, system = macho.build("main.c", SOURCE), write("libSystem.tbd", macho.SYSTEM)
    target = "-arch", "arm64", "-platform_version", "macos", "13", "13"
    return path, "ld64.ferrule", *target, path, system, "-map", "out.map", "-o", "out"


def ir_link():
    path = ir.compile_bitcode("main.c", f'char text[] = "{"words " * 4000}";')
    return path, "ferrule-ir-link", path, "-o", "out.bc"


def merge():
    run("ferrule-profdata", "merge", text_profile("a.txt", **{f"f{n}": [n, 1] for n in range(600)}), "-o", "a.profdata")
    return "a.profdata", "ferrule-profdata", "merge", "a.profdata", "-o", "out.profdata"


COMMANDS = [windows_link, library, macho_link, ir_link, merge]


@pytest.mark.parametrize("prepare", COMMANDS)
def test_a_mishap_at_any_point(prepare):
    path, *call = prepare()
    source = Path(path).read_bytes()
    for mishap in MISHAPS:
        write(path, source)
        search = os.pathsep.join([*os.environ.get("PYTHONPATH", "").split(), str(ROOT)])
        result = run(sys.executable, "-m", "tests.fuzz.interrupting", mishap, path, *call, env={"PYTHONPATH": search})
        assert int(result.out) >= 3


@pytest.mark.parametrize("prepare", COMMANDS)
def test_a_folder_that_cannot_be_written_and_a_limit_on_file_size(prepare):
    _, *call = prepare()
    run(*call)
    old = dict.fromkeys(Path().glob("out*"), OLD)
    for path in old:
        path.write_bytes(OLD)
    files = set(os.listdir())
    result = run("prlimit", "--fsize=2000", *call, status=1)
    assert "cannot write out" in result.err and "too large" in result.err
    os.chmod(".", 0o555)
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    result = run(*as_a_user, *call, status=1)
    os.chmod(".", 0o755)
    assert "cannot write out" in result.err and "Permission denied" in result.err
    assert {path: path.read_bytes() for path in old} == old and set(os.listdir()) == files


def printing_calls():
    yield [*windows_link()[1:], "/summary", "/time", "/verbose"]
    yield [*macho_link()[1:], "-t", "-print_statistics"]
    yield ir_link()[1:3]
    yield ["ferrule-profdata", "show", "--all-functions", merge()[0]]
    run(*library()[1:])
    yield ["ferrule-lib", "/list", "out.lib"]
    write("build/a", "a")
    yield ["ferrule", "store", "--dir", "store", "add", "--replace", "a", "build"]
    yield ["ferrule", "--help"]


def test_a_closed_pipe_is_quiet_and_a_full_device_is_an_error():
    reader, writer = os.pipe()
    os.close(reader)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    for program, *arguments in printing_calls():
        command = [FERRULE_BIN / program, *arguments]
        closed = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, env=environment)
        assert "rror" not in closed.stderr, command
        with open("/dev/full", "w") as device:
            full = subprocess.run(command, stdout=device, stderr=subprocess.PIPE, text=True, env=environment)
        assert full.returncode == 1 and "No space left" in full.stderr and "Traceback" not in full.stderr, command
    os.close(writer)
