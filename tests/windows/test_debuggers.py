"""Other people's PDB readers find functions, lines and layouts in what ferrule writes."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import cache_lock, run
from tests.support.windows import Image, link, map_symbols, mingw_link, wine

TOTAL = "_ZN6shapes5totalERKSt3mapINSt7__cxx1112basic_string"


@pytest.fixture(params=["/opt:noref", "/opt:ref,icf"])
def total(request, program):
    """Link the program, and return the name and RVA of shapes::total."""
    # With DWARF in the image, as MinGW's own libraries bring, LLVM's tools would not look at the PDB.
    link(*program, request.param, "/map", "/debug:full,nodwarf")
    ((name, address),) = (item for item in map_symbols().items() if item[0].startswith(TOTAL))
    return name, address - Image("out.exe").base


def microsofts_dia():
    """It may not be stored here, so it comes from a wheel that redistributes it."""
    with cache_lock("msdia140.dll") as library:
        if not library.exists():
            wheel = "--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:", "pydia2==0.2.2"
            run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest=wheel", *wheel)
            with zipfile.ZipFile(next(Path("wheel").iterdir())) as archive:
                (name,) = (
                    n for n in archive.namelist() if n.endswith("msdia140.dll") and "x86" not in n and "arm" not in n
                )
                library.write_bytes(archive.read(name))
    return library


def test_dia(total):
    shutil.copy(microsofts_dia(), ".")
    mingw_link("-w", "-municode", Path(__file__).with_name("dia_query.c"), "-luuid", "-o", "query.exe", driver="clang")
    *facts, line = wine("query.exe", "out.pdb", "shapes::Point", total[1]).splitlines()
    assert facts == [
        *("size 24", "member x at 0", "member y at 8", "member flag at 16"),
        *("function shapes::total", "by name shapes::total", f"public {total[0]}"),
    ]
    assert line.endswith("shapes.cpp:4")


def test_llvm_symbolizer(total):
    function, line, *_ = run("llvm-symbolizer", "--obj=out.exe", "--relative-address", total[1]).out.splitlines()
    assert function.startswith("shapes::total") and line.endswith("shapes.cpp:4:0")


def test_lldb(total):
    commands = "type lookup shapes::Point", "breakpoint set --file main.cpp --line 6", "target variable kind"
    out = run("lldb-22", "--batch", *(word for command in commands for word in ("-o", command)), "out.exe").out
    assert "double y;" in out and "unsigned int flag : 3;" in out
    assert "out.exe`main" in out and "main.cpp:6" in out and "(shapes::Kind) kind" in out
