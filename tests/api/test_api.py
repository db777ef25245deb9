import gc
import importlib
import inspect
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path
from shutil import copytree

import pytest

from ferrule.api import FerruleError, ir, macho, profiles, report, windows
from ferrule.api.store import Store
from tests.support import macho as apple
from tests.support.commands import ROOT, run, write
from tests.support.ir import compile_bitcode
from tests.support.manual import examples_in
from tests.support.profiles import text_profile
from tests.support.windows import BARE, Image, compile_source, exports_of

SOURCES = {
    "main.c": "int answer(void); int main(void) { return answer(); }",
    "util.c": "char big[99999] = {1}; int answer(void) { return 42; }",
}
APPLE = ["-arch", "arm64", "-platform_version", "macos", "13.0", "14.0"]
MODULES = ["windows", "macho", "ir", "profiles", "store", "report"]

# For each tool: its command, its function, and arguments to which the output's name is added.
JOBS = [
    (["ferrule-link"], windows.link, ["main.obj", "util.obj", *BARE, "/timestamp:0", "/out:{}"]),
    (
        ["ld.ferrule"],
        windows.link_mingw,
        ["main.obj", "util.obj", "-e", "main", "-s", "--no-insert-timestamp", "-o", "{}"],
    ),
    (["ferrule-lib"], windows.make_library, ["util.obj", "/out:{}"]),
    (["ld64.ferrule"], macho.link, [*APPLE, "main.o", "util.o", "-o", "{}"]),
    (["ferrule-ir-link"], ir.link, ["main.bc", "util.bc", "-o", "{}"]),
    (["ferrule-ir-link"], ir.link, ["main.bc", "util.bc", "-S", "-o", "{}"]),
    (["ferrule-profdata", "merge"], profiles.merge, ["runs", "-o", "{}"]),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("inputs")):
        for name, source in SOURCES.items():
            compile_source(name, source, "-ffunction-sections", "-fdata-sections")
            apple.build(name, source)
            compile_bitcode(name, source)
        for count in (1, 2):
            text_profile(f"runs/{count}.proftext", answer=[count])
    return folder


@pytest.fixture(autouse=True)
def inputs(built, tmp_path, monkeypatch):
    copytree(built, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def output_of(action, arguments, folder):
    Path(folder).mkdir()
    action([word.format(f"{folder}/out") for word in arguments])
    return Path(folder, "out").read_bytes()


def test_the_manuals_examples(capfd):
    exec("\n".join(examples_in("docs/api.md", "python")), {})
    assert capfd.readouterr() == ("", "") and not Path("broken.exe").exists()
    assert Path("restored/1.proftext").read_text() == Path("runs/1.proftext").read_text()


def test_threads_get_what_the_commands_write(capfd):
    expected = [
        output_of(lambda words, command=command: run(*command, *words), arguments, f"command{n}")
        for n, (command, _, arguments) in enumerate(JOBS)
    ]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda n: output_of(*JOBS[n % len(JOBS)][1:], f"thread{n}"), range(6 * len(JOBS)))
        assert list(found) == expected * 6
    assert capfd.readouterr() == ("", "")


def test_threads_share_a_store():
    store = Store("store", create=True)

    def round_trip(name):
        write(f"{name}/file", name * 1000)
        store.add(name, name)
        store.restore(name, f"{name}-again")
        return Path(f"{name}-again/file").read_text() == name * 1000

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(round_trip, "abcdefgh"))
    assert len(store.snapshots()) == 8 and not store.verify().problems


def test_keywords_win_over_flags():
    windows.link(
        ["util.obj", "/noentry", "/out:flag.dll"],
        output=Path("my util.dll"),
        dll=True,
        exports=["answer"],
        strip_unused=True,
    )
    assert (
        list(exports_of("my util.dll")) == ["answer"]
        and ".data" not in Image("my util.dll").sections
        and not Path("flag.dll").exists()
    )
    Path("libs").mkdir()
    windows.make_library(["util.obj"], output="libs/libutil.a")
    windows.link_mingw(
        ["main.obj", "-lutil", "--gc-sections"],
        output="app.exe",
        pdb="app.pdb",
        entry="main",
        library_paths=[Path("libs")],
        strip_unused=False,
    )
    assert "big" in [row.name for row in report.size("app.exe").by("symbol")]
    result = macho.link(
        [*APPLE, "main.o", apple.archive("libs/libmac.a", "util.o"), "-why_load"], output="app", strip_unused=True
    )
    assert result.notes == ["_answer forced load of libs/libmac.a(util.o)"] and os.path.getsize("app") < 99999
    assert b"define internal" in ir.link(["main.bc", "util.bc"], text=True, internalize=True).data
    assert windows.make_library(["libs/libutil.a", "/list"]).notes == ["util.obj"]


def test_a_path_is_never_a_flag_and_the_environment_can_be_given():
    Path("util.obj").rename("@-util.obj")
    windows.link(
        ["main.obj", Path("@-util.obj"), *BARE], environment={"SOURCE_DATE_EPOCH": "1234", "LINK": "/out:set.exe"}
    )
    assert Image("set.exe").time_stamp == 1234
    with pytest.raises(TypeError, match="list of words"):
        windows.link("main.obj")


def test_failures_are_exceptions_and_warnings_are_returned(capfd):
    for _, action, arguments in JOBS:
        for wrong in ("missing.file", "--nonsense", write("junk.o", "junk")):
            with pytest.raises(FerruleError, match=wrong.strip("-")):
                action([*(word.format("out") for word in arguments), wrong])
    with pytest.raises(FerruleError, match="needs an output"):
        profiles.merge(["runs"], text=True)
    with pytest.raises(FerruleError, match=r"main\.c"):
        Store("main.c/store", create=True)
    assert "undefined symbol: answer" in windows.link(["main.obj", *BARE, "/force"]).warnings[0]
    assert capfd.readouterr() == ("", "") and not Path("out").exists()


def test_a_call_keeps_no_memory_and_no_file():
    """Without the collector's own runs, since that may not run for a long time in a program that makes few objects."""

    def held():
        maps = Path("/proc/self/maps").read_text()
        return (
            maps.count(os.getcwd()),
            len(os.listdir("/proc/self/fd")),
            sum(type(each).__name__ == "Arena" for each in gc.get_objects()),
        )

    gc.collect()
    gc.disable()
    try:
        before = held()
        for number, (_, action, arguments) in enumerate(JOBS):
            output_of(action, arguments, f"job{number}")
            assert held() == before, action
        windows.link(["main.obj", "util.obj", *BARE, "/debug", "/incremental"])
        assert held() == before
        report.why("answer", ["ferrule-link", "main.obj", "util.obj", *BARE])
        report.why("answer", ["ld64.ferrule", *APPLE, "main.o", "util.o"])
        report.size("main.exe").by("symbol")
        assert held() == before
    finally:
        gc.enable()


def test_importing_it_changes_nothing_and_loads_one_tool():
    script = "import gc, sys; from ferrule.api import windows; print(gc.isenabled(), *sys.modules)"
    enabled, *modules = run(sys.executable, "-c", script).out.split()
    assert enabled == "True" and not [
        name for name in modules if name.startswith(("ferrule.cli", "ferrule.store", "ferrule.linkers.macho", "typing"))
    ]


@pytest.mark.parametrize("name", MODULES)
def test_every_public_function_and_keyword_is_in_the_manual(name):
    module, manual = importlib.import_module(f"ferrule.api.{name}"), (ROOT / "docs/api.md").read_text()
    for function in filter(inspect.isfunction, (getattr(module, each) for each in module.__all__)):
        assert function.__doc__ and f"{name}.{function.__name__}" in manual
        keywords = [
            each.name for each in inspect.signature(function).parameters.values() if each.kind == each.KEYWORD_ONLY
        ]
        assert [keyword for keyword in keywords if f"`{keyword}`" not in manual] == []
    assert (Path(module.__file__).parents[1] / "py.typed").exists()
