"""What `merge` does with its flags and with inputs that disagree."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

from ferrule.core.errors import Diagnostics
from ferrule.profiles.inputs import Input
from ferrule.profiles.merge import merge
from ferrule.profiles.options import MergeOptions
from tests.support.commands import FERRULE_BIN, peak_memory, write
from tests.support.profiles import (
    CALLS,
    ENTRY_FIRST,
    IR,
    SIZES,
    Function,
    assert_merges_like_peer,
    counts_in,
    peer,
    profdata,
    raw_profile,
    text_profile,
    version_of,
)

MAX_COUNT = (1 << 64) - 3


def raw(path, *counters, **options):
    return write(path, raw_profile([Function("f", list(counters))], **options))


@pytest.mark.parametrize(
    "flags",
    [
        ["-sparse"],
        ["--sparse=false", "-weighted-input=3,a", "--weighted-input", "2,b"],
        ["-f", "list"],
        ["folder", "-weighted-input=2,folder/deep"],
        ["--function=^(f|idle)", "--no-function=le$"],
        ["-r", "names"],
        ["@arguments"],
    ],
    ids=" ".join,
)
def test_flags(flags):
    text_profile("a", f=[1, 2], idle=[0, 0], g=[4])
    text_profile("b", f=[10, 0], h=[5])
    text_profile("folder/c", f=[0, 7])
    raw("folder/deep/d", 100, 200)
    write("list", "# inputs\n a\n\n5,b\n")
    write("names", "# old new\ng h\n")
    write("arguments", "-sparse\n'folder/c'\n")
    assert_merges_like_peer("a", "b", *flags)


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_text_as_editors_save_it(encoding, ending):
    for name, text in {"a": ":ir\nf \n7\n1\n3\n", "list": "2,a\n", "names": "f é\n"}.items():
        write(name, text.replace("\n", ending).encode(encoding))
    profdata("merge", "-f", "list", "-r", "names", "-o", "out")
    assert counts_in("out") == {"é": [6]}


def test_a_name_may_start_with_a_dollar():
    write("swift", "f\n1\n1\n1\n$s4main\n1\n1\n2\n")
    assert "$s4main\n# Func Hash" in profdata("merge", "--text", "swift").out


def test_text_errors_give_the_line():
    error = profdata("show", write("bad", ":ir\nf\n# hash\n7\n2\n1\nx\n"), status=1).err
    assert "bad: line 7: expected a count, found 'x'" in error


def test_context_sensitive_records_have_their_own_summary():
    write("cs", f":csir\nf\n{1 << 60 | 7}\n2\n500\n3\n")
    assert_merges_like_peer("cs", text_profile("plain", f=[1, 2]))


def test_counts_saturate():
    text_profile("a", f=[1 << 63, 1])
    assert_merges_like_peer("a", "a", "-weighted-input=9,a")
    assert "a: counter overflow" in profdata("merge", "a", "a", "-o", "out").err
    assert counts_in("out") == {"f": [MAX_COUNT, 2]}


def test_a_hot_mark_wins_over_a_warm_one():
    assert_merges_like_peer(text_profile("warm", f=[MAX_COUNT + 1, 0]), text_profile("hot", f=[MAX_COUNT + 2, 0]))


def test_a_site_keeps_its_255_most_frequent_values():
    for number in (0, 1):
        site = [(value, value) for value in range(1 + number, 401, 2)]
        write(f"run{number}", raw_profile([Function("f", [1], values={SIZES: [site]})]))
    assert_merges_like_peer("run0", "run1")
    assert "\n255\n400:400\n" in peer("merge", "--text", "ours.profdata").out


def test_weights_and_new_names_reach_every_target():
    for name, target in (("a", 1), ("b", 2)):
        caller = Function("f", [1], address=1, values={CALLS: [[(target, 5)]]})
        write(name, raw_profile([caller, Function("g", [1], address=2)]))
    assert "\nh:15\nf:5\n" in profdata("merge", "--text", "a", "-weighted-input=3,b", "-r", write("names", "g h")).out


def test_the_first_of_two_shapes_is_kept():
    result = profdata("merge", raw("a", 1, 2), raw("b", 5), "-o", "out", "--delete-inputs")
    assert "warning: b: f: function basic block count change" in result.err
    assert counts_in("out") == {"f": [1, 2]}
    assert sorted(os.listdir()) == ["b", "out"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(0, "b is a front-end profile and a is an IR profile"), (IR | ENTRY_FIRST, "b counts function entries first")],
)
def test_kinds_of_instrumentation_do_not_mix(flags, message):
    assert message in profdata("merge", raw("a", 1), raw("b", 1, flags=flags), "-o", "out", status=1).err


def test_text_without_flags_is_from_the_front_end():
    error = profdata("merge", raw("a", 1), text_profile("b", "", f=[1]), "-o", "out", status=1).err
    assert "b is a front-end profile" in error


def test_failure_modes():
    # Its counters are sound, and must not be added before its value data turns out to be missing.
    write("bad", raw_profile([Function("f", [50]), Function("g", [1], values={SIZES: [[]]})], values=b""))
    write("out", "precious")
    assert "--failure-mode=all" in profdata("merge", raw("good", 1), "bad", "-o", "out", status=1).err
    profdata("merge", "bad", "-failure-mode=all", "-o", "out", status=1)
    assert Path("out").read_text() == "precious"
    assert "warning: bad: at offset" in profdata("merge", "bad", "good", "-failure-mode=all", "-o", "out").err
    assert counts_in("out") == {"f": [1]}
    profdata("merge", "bad", "-failure-mode=warn", "-o", "out")
    assert counts_in("out") == {}
    profdata("merge", "out", "good", "-o", "out")
    assert counts_in("out") == {"f": [1]}


def test_threads_do_not_change_the_result():
    inputs = [
        write(f"{n}", raw_profile([Function(f"f{k}", [n * k % 5] * 300, hash=n % 3) for k in range(200)]))
        for n in range(24)
    ]
    assert_merges_like_peer(*inputs)
    for threads in (1, 5):
        profdata("merge", "-j", threads, *inputs, "-o", "out")
        assert Path("out").read_bytes() == Path("ours.profdata").read_bytes()


@pytest.mark.parametrize(
    ("compiler", "version"),
    [("clang-14", 7), ("clang-16", 9), ("clang-19", 12), ("clang-22.1", 13), ("rustc-1.80.1", 11), ("rustc-1.95", 13)],
)
def test_for_a_compiler(compiler, version):
    profdata("merge", "--for", compiler, raw("a", 1), "-o", "out")
    assert version_of("out") == version


def test_write_prev_version():
    for tool in (profdata, peer):
        tool("merge", "--write-prev-version", raw("a", 1), "-o", "out")
        assert version_of("out") == 11


def test_front_end_hashes_are_not_relabelled_silently():
    assert profdata("merge", "--for=clang-19", raw("a", 1, flags=0), "-o", "out").err == ""
    assert profdata("merge", "out", "a", "-o", "out").err == ""
    assert version_of("out") == 12
    assert "out: its front-end function hashes" in profdata("merge", "--for=clang-22", "out", "-o", "new").err
    assert "a: older inputs make" in profdata("merge", "a", raw("b", 1, flags=0, version=8), "-o", "new").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--for=gcc-12"], "expected clang-N"),
        (["--indexed-version=6"], "expected 7 or"),
        (["-weighted-input=0,a"], "positive integer"),
        (["--failure-mode=some"], "expected any or all or warn"),
        (["--function=("], "not a regular expression"),
        (["--nonsense"], "unknown flag"),
        (["missing", "--failure-mode=warn"], "cannot open missing"),
        (["-o", "-"], "cannot go to standard output"),
        (["-o", "/dev/null"], "needs an output that is a regular file"),
        (["-o", "missing/out"], "cannot write missing/out"),
    ],
)
def test_a_refused_merge_changes_nothing(flags, message):
    assert message in profdata("merge", raw("a", 1), "--delete-inputs", "-o", "out", *flags, status=1).err
    assert os.listdir() == ["a"]


def test_only_merged_raw_files_are_deleted():
    raw("runs/a", 1), raw("runs/out", 2), write("runs/bad", b"\0"), text_profile("runs/text", f=[4])
    profdata("merge", "runs", "--delete-inputs", "--failure-mode=all", "-o", "runs/out")
    assert sorted(os.listdir("runs")) == ["bad", "out", "text"]
    assert counts_in("runs/out") == {"f": [7]}


def test_deleting_waits_for_the_disk_and_spares_a_file_that_changed(monkeypatch):
    options, diagnostics, synced = MergeOptions(), Diagnostics(), []
    options.inputs, options.output, options.delete_inputs = [Input(raw("a", 1)), Input(raw("b", 2))], "out", True

    def sync(descriptor):
        synced.append((os.fstat(descriptor).st_ino, os.path.exists("out"), os.path.exists("a")))
        raw("b", 2, 3)

    monkeypatch.setattr(os, "fsync", sync)
    merge(options, diagnostics)
    output, folder = os.stat("out").st_ino, os.stat(".").st_ino
    assert synced == [(output, False, True), (output, True, True), (folder, True, True)]
    assert sorted(os.listdir()) == ["b", "out"]
    assert diagnostics.warnings == ["b: not deleted, because it changed after it was read"]


def test_a_long_merge_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    os.mkfifo("slow")
    command = [FERRULE_BIN / "ferrule-profdata", "merge", "slow", raw("a", 1), "-o", "out"]
    with subprocess.Popen(command, stderr=terminal) as process, open("slow", "wb") as pipe:
        time.sleep(0.6)
        pipe.write(Path("a").read_bytes())
    os.close(terminal)
    assert process.returncode == 0
    assert b"1/2" in os.read(screen, 4096)
    os.close(screen)
    assert counts_in("out") == {"f": [2]}


def memory_to_merge(inputs):
    return peak_memory("ferrule-profdata", "merge", "-j1", *inputs, "-o", "out")


def test_memory_does_not_grow_with_the_inputs():
    write("raw", raw_profile([Function(f"f{n}", [1] * 200) for n in range(100)]))
    profdata("merge", "raw", "-o", "indexed")
    assert memory_to_merge(["raw", "indexed"] * 500) < 1.2 * memory_to_merge(["raw", "indexed"] * 50)
