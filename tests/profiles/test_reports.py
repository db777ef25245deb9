"""`show`, `overlap` and `order`, and the order that the linkers use."""

import struct
from pathlib import Path

import pytest

from ferrule.api import profiles
from ferrule.core.errors import FerruleError
from ferrule.profiles.function_order import hot_functions
from tests.support.commands import write
from tests.support.profiles import (
    CALLS,
    IR,
    SIZES,
    TEMPORAL,
    VTABLES,
    Function,
    assert_merges_like_peer,
    counts_in,
    name_hash,
    peer,
    profdata,
    raw_profile,
    text_profile,
)


def sample(path, scale=1, flags=IR, extra=()):
    values = {CALLS: [[(2, 9 * scale), (1, 3)], []], SIZES: [[(8, 3), (16 * scale, 4)]], VTABLES: [[(0x108, 2)]]}
    functions = [
        Function("main", [1, 700 * scale, 3], address=1, values=values),
        Function("leaf", [900, 2], address=2, bitmap=b"\x29\0"),
        Function("idle", [0, 0]),
        Function("inlined", [5, 6 * scale], hash=1 << 60),
        *extra,
    ]
    return write(path, raw_profile(functions, flags=flags, ids=[b"\xab\xcd"], vtables=[("_ZTV1A", 0x100, 32)]))


@pytest.mark.parametrize(
    "flags",
    [
        "--all-functions --counts --ic-targets --memop-sizes --show-vtables --topn=2 --binary-ids --profile-version",
        "--function=ea --detailed-summary --hot-func-list",
        "--detailed-summary --detailed-summary-cutoffs=999999,600000 --temporal-profile-traces",
        "--value-cutoff=800 --list-below-cutoff",
        "--value-cutoff=800 --all-functions",
        "--showcs --all-functions",
        "--covered",
        "--text --all-functions",
    ],
)
def test_show(flags):
    peer("merge", "--keep-vtable-symbols", sample("ir"), "-o", "indexed")
    for path in ("ir", "indexed", sample("front-end", flags=0)):
        assert profdata("show", *flags.split(), path).out == peer("show", *flags.split(), path).out


def test_a_report_does_not_replace_its_profile():
    assert "cannot also be the output" in profdata("show", sample("a"), "-o", "./a", status=1).err


@pytest.mark.parametrize("version", range(1, 7))
def test_old_indexed_versions(version):
    def words(*values):
        return struct.pack(f"<{len(values)}Q", *values)

    record = words(7, *[2] * (version >= 2), 5, 6) + words(8) * (version >= 3)
    summary = words(6, 0, 1, 2, 5, 6, 6, 11) * (version >= 4)
    payload = (b"\1\0" + words(name_hash("f"), 1, len(record)) + b"f" + record).ljust(80, b"\0")
    start = 40 + len(summary)
    write("old", b"\xfflprofi\x81" + words(version, 0, 0, start + 80) + summary + payload + words(1, 1, start))
    profdata("merge", "old", "-o", "new")
    assert counts_in("new") == counts_in("old") == {"f": [5, 6]}


@pytest.mark.parametrize("flags", [[], ["--function=ma"], ["--value-cutoff=800"], ["--cs"]], ids=" ".join)
def test_overlap(flags):
    sample("base", extra=[Function("changed", [5]), Function("gone", [6])])
    sample("test", 3, extra=[Function("changed", [50], hash=8), Function("new", [60])])
    assert profdata("overlap", *flags, "base", "test").out == peer("overlap", *flags, "base", "test").out


def traced(path, *called):
    names = ["main", "a.c;parse", "rare", "report", "idle"]
    functions = [Function(name, [called.index(name) + 1, 9] if name in called else [0, 0]) for name in names]
    return write(path, raw_profile(functions, flags=IR | TEMPORAL))


def test_traces_are_merged_and_ordered():
    runs = traced("one", "main", "rare", "a.c;parse", "report"), traced("two", "main", "a.c;parse", "report")
    assert_merges_like_peer(*runs, "-weighted-input=3,two")
    assert_merges_like_peer(*runs, "--temporal-profile-max-trace-length=2")
    profdata("merge", *runs, "two", "two", "-o", "out")
    lines = profdata("order", "out", "--num-test-traces=1").out.splitlines()
    assert lines[:3] == peer("order", "out", "--num-test-traces=1").out.splitlines()[:3]
    assert lines[3:] == ["main", "# a.c", "parse", "report", "rare"]
    assert hot_functions("out") == [b"main", b"parse", b"report", b"rare"]
    profdata("order", "out", "--num-test-traces=4", status=1)
    profdata("merge", "out", "one", "--temporal-profile-trace-reservoir-size=2", "-o", "out")
    assert "(samples=2 seen=5)" in peer("show", "--temporal-profile-traces", "out").out


def test_the_api_returns_what_the_commands_print(capfd):
    one, two = traced("one", "main", "rare"), traced("two", "main")
    for call, arguments in (
        (profiles.show, ["--all-functions", one]),
        (profiles.overlap, [one, two]),
        (profiles.order, [one]),
    ):
        printed = profdata(call.__name__, *arguments).out
        assert printed and call(arguments) == printed
        assert call([*arguments, "-o", "report"]) == "" and Path("report").read_text() == printed
    with pytest.raises(FerruleError, match="cannot open missing"):
        profiles.show([Path("missing")])
    assert capfd.readouterr() == ("", "")


def test_show_lists_many_functions_and_marks():
    counts = {f"function{number}": [number, number**5] for number in range(3000)}
    text_profile("text", hot=[2**64 - 1], warm=[2**64 - 2], **counts)
    flags = "--all-functions", "--counts", "--topn=3", "text"
    assert profdata("show", *flags).out == peer("show", *flags).out


def test_without_traces_the_hottest_come_first():
    counts = {
        "warm": [5, 0],
        "idle": [0],
        "a.c;local": [1, 900],
        "C:\\b.c:old": [7],
        "m.m:-[A b:c:]": [6],
        "b.c;local": [2],
    }
    text_profile("text", **counts)
    profdata("merge", "text", "-o", "indexed")
    assert hot_functions("text") == hot_functions("indexed") == [b"local", b"old", b"-[A b:c:]", b"warm"]
    assert profdata("order", "text").out.splitlines()[2:4] == ["# a.c", "local"]
    with pytest.raises(FerruleError, match="cannot open missing"):
        hot_functions("missing")
