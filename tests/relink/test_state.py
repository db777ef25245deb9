"""The state is used when it can be, and never trusted when it should not be."""

import errno
import os
import random
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ferrule.passes.relink import identity, state
from tests.support.commands import FERRULE_BIN, run, write
from tests.support.windows import BARE, MINGW, START, assemble, compile_source, exports_of, link

STATE, KEPT = Path("out.relink"), Path("out.pdb.relink")
both = pytest.mark.parametrize("name", ["msvc", "macos-arm64"])


def command_of(project):
    return [FERRULE_BIN / ("ferrule-link" if project.target.is_windows else "ld64.ferrule"), *project.build()]


def test_each_way_to_turn_it_on_and_off(new_project):
    main = assemble("main", START)
    ways = [
        ("ferrule-link", "/out:out", main, *BARE, "/verbose", "/INCREMENTAL"),
        ("ld.ferrule", "-m", "i386pep", "-o", "out.exe", main, "-e", "main", "--verbose", "--incremental"),
        (*(word for word in command_of(new_project("macos-arm64")) if word != "-incremental"), "-v", "-incremental"),
    ]
    for *plain, flag in ways:
        assert "relink" not in run(*plain).err
        assert "relink" not in run(*plain, flag, env={"FERRULE_INCREMENTAL": "0"}).err
        assert not list(Path().glob("*.relink"))
        for arguments, env in (([*plain, flag], {}), (plain, {"FERRULE_INCREMENTAL": "1"})):
            assert "does not exist" in run(*arguments, env=env).err
            assert "relinked" in run(*arguments, env=env).err
            next(Path().glob("*.relink")).unlink()
    assert "relink" not in link(main, *BARE, "/verbose", "/incremental:no", env={"FERRULE_INCREMENTAL": "1"}).err
    assert "expected 0 or 1" in link(main, *BARE, env={"FERRULE_INCREMENTAL": "yes"}, status=1).err
    assert link(main, *BARE, "/incremental").err == ""


@both
def test_damage_anywhere_is_noticed_or_harmless(new_project, name):
    project, chance, reasons = new_project(name), random.Random(name), set()
    project.link()
    whole = STATE.read_bytes()
    project.versions[1] = 2
    expected = project.link_cleanly()
    flipped = [chance.randrange(len(whole)) for _ in range(40)] + [len(whole) - 1, len(whole) - 9, len(whole) - 40]
    damaged = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in flipped]
    for content in [*damaged, b"", b"x", whole[:-1], whole[: len(whole) // 2], bytes(len(whole)), whole + whole]:
        STATE.write_bytes(content)
        outputs, remarks = project.link()
        assert outputs == expected
        reasons.add(remarks.partition("out.relink ")[2])
    assert {"is damaged", "cannot be read"} <= reasons


def test_the_kept_pdb_takes_no_room_at_first_and_is_never_trusted(new_project):
    project, chance = new_project("msvc"), random.Random(0)
    project.link()
    assert KEPT.samefile("out.pdb")
    saved, kept = STATE.read_bytes(), KEPT.read_bytes()
    project.versions[1] = 2
    expected, reasons = project.link_cleanly(), []
    flipped = chance.sample([at for at, byte in enumerate(kept) if byte], 30)
    for content in [*(kept[:at] + b"\0" + kept[at + 1 :] for at in flipped), b"", kept[:9000], expected[1], None]:
        STATE.write_bytes(saved)
        KEPT.unlink()
        if content is not None:
            KEPT.write_bytes(content)
        outputs, remarks = project.link()
        assert outputs == expected
        reasons.append(remarks.partition("out.relink ")[2])
    assert reasons[:30].count("is damaged") > 5
    assert reasons[30:] == ["is damaged"] * 3 + ["is of no use without out.pdb.relink"]
    assert "relinked" in project.link()[1]


def test_the_pdb_is_copied_where_it_cannot_have_two_names(new_project, monkeypatch):
    def link_only_unnamed(source, target, link=os.link, **folders):
        if not folders:
            raise OSError(errno.EPERM, "no hard links here")
        link(source, target, **folders)

    monkeypatch.setattr(os, "link", link_only_unnamed)
    project = new_project("msvc")
    project.link()
    assert not KEPT.samefile("out.pdb") and KEPT.read_bytes() == Path("out.pdb").read_bytes()
    project.versions[1] = 2
    outputs, remarks = project.link()
    assert "modules recalled" in remarks and outputs == project.link_cleanly()


def test_a_section_name_that_only_a_removed_object_had_is_forgotten():
    main = assemble("main", START)
    own_table = assemble("table", '.section .edata,"dr"\n.zero 40\n')
    arguments = *BARE, "/dll", "/export:main", "/incremental", "/verbose", "/Brepro"
    assert "export table of its own" in link(main, own_table, *arguments).err
    messages = link(main, *arguments).err
    assert "relinked" in messages and "export table" not in messages and exports_of("out.exe")


@both
def test_another_version_of_ferrule(new_project, name, monkeypatch):
    project = new_project(name)
    project.link()
    monkeypatch.setattr(state, "__version__", "0.0.0")
    assert "from another version" in project.link()[1]
    assert "relinked" in project.link()[1]


@both
@pytest.mark.parametrize("is_settled", [False, True])
def test_an_input_rewritten_with_the_same_size_and_time(new_project, name, is_settled):
    project = new_project(name)
    project.build()
    time.sleep(0.1 * is_settled)
    before, status = project.link()[0], os.stat("m1.o")
    with open("m1.o", "r+b") as file:
        content = file.read()
        file.seek(0)
        file.write(content.replace(b"alike1", b"alike9"))
    os.utime("m1.o", ns=(status.st_atime_ns, status.st_mtime_ns))
    outputs, remarks = project.link()
    assert "relinked" in remarks and outputs != before and outputs == project.link_cleanly()


def test_a_file_that_was_fresh_is_not_known_by_its_version(new_project, monkeypatch):
    """On a file system with a coarse clock, a second write can leave every time as it was."""
    project = new_project("msvc")
    monkeypatch.setattr(identity, "version_of", lambda status: (0, status.st_ino, status.st_size, 0, 0))
    monkeypatch.setattr(identity, "FINE_TICK", 60 * identity.SECOND)
    before = project.link()[0]
    Path("m1.o").write_bytes(Path("m1.o").read_bytes().replace(b"alike1", b"alike9"))
    assert before != project.link()[0] == project.link_cleanly()


@both
def test_the_state_does_not_grow_and_is_renewed_when_most_has_changed(new_project, name, monkeypatch):
    project, chance = new_project(name), random.Random(0)
    project.link()
    first = STATE.read_bytes()
    for _ in range(10):
        project.versions[chance.randrange(5)] = chance.randrange(3)
        project.link()
    assert STATE.read_bytes() == first
    monkeypatch.setattr(state, "CHANGED_ALLOWANCE", 0)
    project.versions = [1, 2, 1, 2, 1]
    outputs, remarks = project.link()
    assert "too far out of date" in remarks and outputs == project.link_cleanly()
    assert "relinked" in project.link()[1] and STATE.stat().st_size < 2 * len(first)


@both
def test_kills_and_links_at_once(new_project, name):
    project, chance = new_project(name), random.Random(1)
    for number in range(8):
        project.versions[chance.randrange(5)] = chance.randrange(3)
        STATE.unlink(missing_ok=True) if number % 2 else None
        with subprocess.Popen(command_of(project)) as process:
            time.sleep(0.015 + chance.random() * 0.03)
            process.send_signal(signal.SIGKILL)
        assert project.link()[0] == project.link_cleanly()
    STATE.unlink()
    command = command_of(project)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run(*command), range(4)))
    project.header = 1
    outputs, remarks = project.link()
    assert "relinked" in remarks and outputs == project.link_cleanly()


@both
def test_a_link_that_fails_leaves_the_state(new_project, name):
    project = new_project(name)
    project.link()
    saved = STATE.read_bytes()
    project.linked.remove(0)
    assert "main" in run(*command_of(project), status=1).err
    assert STATE.read_bytes() == saved


def test_no_room_for_the_state_is_no_error(new_project):
    project = new_project("msvc")
    project.choice = ("/debug:none",)
    expected = project.link_cleanly()
    result = run("prlimit", f"--fsize={len(expected[0]) + 1024}", *command_of(project), "/verbose")
    assert "without saving a state" in result.err
    assert [Path("out").read_bytes()] == expected and not STATE.exists()


def test_no_state_beside_a_device():
    assert "relink" not in link(assemble("main", START), *BARE, "/incremental", "/verbose", out="/dev/null").err


def test_warnings_are_repeated_once():
    sources = {"a.cpp": "struct S { int a; } s; int main() {}", "b.cpp": "struct S { long long a; } t;"}
    objects = [compile_source(name, text, "-g", "-gcodeview") for name, text in sources.items()]
    arguments = *objects, *BARE, "/debug", "/warn-odr", "/incremental"
    first = link(*arguments).err
    assert first.count("two definitions") == 1 and link(*arguments).err == first
    write("out.exe.relink", Path("out.exe.relink").read_bytes().replace(b".?AUS@@", b".?AUT@@"))
    assert link(*arguments).err == first


def test_a_real_program_with_the_c_runtime():
    source = "#include <cstdio>\n#include <string>\nthread_local int n = %d;\nint main() { puts(std::to_string(n%s).c_str()); }"
    arguments = (
        f"--target={MINGW}",
        "-fuse-ld=ferrule",
        "main.obj",
        "-Wl,--incremental,--verbose,--pdb=,--Xlink=/Brepro",
    )
    results = []
    for values, env in (((1, ""), {}), ((2, " * 1.5"), {}), ((2, " * 1.5"), {"FERRULE_INCREMENTAL": "0"})):
        compile_source(
            "main.cpp", source.replace("%d", str(values[0])).replace("%s", values[1]), "-g", "-gcodeview", target=MINGW
        )
        remarks = run("clang++", *arguments, env=env).err
        results.append(("contents recalled" in remarks, Path("a.exe").read_bytes(), Path("a.pdb").read_bytes()))
    assert [each[0] for each in results] == [False, True, False] and results[1][1:] == results[2][1:] != results[0][1:]


def test_reports_are_those_of_a_clean_link(new_project):
    project = new_project("msvc")
    run(*command_of(project), "/map:map")
    project.versions[1] = 2
    reports = [
        (
            run(*command_of(project), "/map:map", "/summary", env={"FERRULE_INCREMENTAL": on}).out,
            Path("map").read_text(),
        )
        for on in "10"
    ]
    assert reports[0] == reports[1] and "TPI" in reports[0][0]
