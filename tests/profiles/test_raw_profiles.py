"""Raw profiles of every version, byte order and pointer size, and damaged ones."""

import random
import struct

import pytest

from ferrule.core.errors import FerruleError
from ferrule.profiles.load import load
from tests.support.commands import write
from tests.support.profiles import (
    BYTE_COVERAGE,
    CALLS,
    IR,
    SIZES,
    VTABLES,
    Function,
    assert_merges_like_peer,
    counts_in,
    dump,
    peer,
    profdata,
    raw_profile,
    text_profile,
    value_data,
    version_of,
)


def one_run(version=10, slide=0, scale=1, **options):
    values = {
        CALLS: [[(0x2000 + slide, 5 * scale), (0x77, 2), (0x78, 1)], [], [(0x1000 + slide, 1)]],
        SIZES: [[(8, 3), (64 * scale, 4)]],
    }
    vtables = []
    if version >= 10:
        values[VTABLES] = [[(0x6010 + slide, 4), (0x5010 + slide, 2 * scale), (0x5020 + slide, 1)]]
        vtables = [("_ZTV1B", 0x6000 + slide, 32), ("_ZTV1A", 0x5000 + slide, 32)]
    functions = [
        Function("main", [scale, 0, 1 << 40], address=0x1000 + slide, values=values),
        Function("idle", [0] * 20),
        Function("a.c;leaf", [9], address=0x2000 + slide, bitmap=bytes([scale, 0, 4]) * (version >= 9)),
    ]
    return raw_profile(functions, version=version, vtables=vtables, ids=[b"\1\2\3"], **options)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("pointer", [4, 8])
def test_every_layout_reads_as_version_10_does(order, pointer):
    runs = [write(f"{n}.profraw", one_run(10, 0x10000 * n, n, order=order, pointer=pointer)) for n in (1, 2)]
    assert_merges_like_peer("--keep-vtable-symbols", *runs)
    main = Function("main", [3, 1 << 33], address=0x10, values={CALLS: [[(0x10, 2)]], SIZES: [[], [(8, 1)]]})
    for version in (8, 9, 11):
        functions = [Function("leaf", [5], bitmap=b"\3" * (version >= 9)), main]
        write("new.profraw", raw_profile(functions))
        write("old.profraw", raw_profile(functions, version=version, order=order, pointer=pointer))
        assert profdata("merge", "--text", "old.profraw").out == peer("merge", "--text", "new.profraw").out


def test_all_forms_mix_in_one_merge():
    inputs = [write(f"{v}.profraw", raw_profile([Function("f", [v, 1])], version=v)) for v in (8, 9, 10, 11)]
    peer("merge", text_profile("f.proftext", f=[100, 1]), "-o", "f.profdata")
    profdata("merge", *inputs, "f.proftext", "f.profdata", write("empty.profraw", b""), "-o", "out")
    assert counts_in("out") == {"f": [238, 6]}


def test_several_profiles_in_one_file():
    library = raw_profile([Function("f", [1]), Function("idle", [1] * 20)], ids=[b"library"])
    assert_merges_like_peer(write("both.profraw", one_run() + bytes(16) + library))


def test_programs_that_differ_only_in_their_records_stay_apart():
    runs = [write(f"{n}.profraw", raw_profile([Function("f", [n], hash=1 + n % 2)])) for n in range(5)]
    assert_merges_like_peer(*runs)


def test_single_byte_coverage():
    runs = [
        write(
            f"{n}.profraw",
            raw_profile([Function("f", [0, 255, 255 * n]), Function("g", [255])], flags=IR | BYTE_COVERAGE),
        )
        for n in (0, 1)
    ]
    assert_merges_like_peer(*runs)
    assert counts_in("ours.profdata") == {"f": [2, 0, 1], "g": [0]}


@pytest.mark.parametrize(("raw", "indexed"), [(8, 7), (9, 11), (10, 13), (11, 13)])
def test_the_default_version_suits_the_compiler_also_when_merging_again(raw, indexed):
    write("run.profraw", one_run(raw))
    profdata("merge", "run.profraw", "-o", "out")
    assert version_of("out") == indexed
    profdata("merge", "run.profraw", "out", "-o", "out")
    assert version_of("out") == indexed


def test_a_mix_gets_the_oldest_version_that_loses_nothing():
    old = write("8.profraw", raw_profile([Function("old", [1])], version=8))
    assert profdata("merge", old, write("9.profraw", one_run(9)), "-o", "out").err == ""
    assert version_of("out") == 11


@pytest.mark.parametrize("version", range(7, 14))
def test_every_indexed_version(version):
    result = profdata("merge", write("run.profraw", one_run()), f"--indexed-version={version}", "-o", "out")
    assert version_of("out") == version
    assert ("MC/DC bitmaps" in result.err, "vtable" in result.err) == (version < 11, version < 12)
    assert counts_in("out") == {"a.c;leaf": [9], "idle": [0] * 20, "main": [1, 0, 1 << 40]}
    assert profdata("merge", "--text", "out").out == dump("out")[0]


def damaged_values(order):
    good = value_data({SIZES: [[(8, 1), (16, 2)]]}, order)

    def patched(at, number):
        return good[:at] + struct.pack(f"{order}I", number) + good[at + 4 :]

    return [
        (good[:4], "truncated"),
        (patched(0, len(good) - 8), "truncated in its values"),
        (patched(12, 1 << 31), "truncated in its list of sites"),
        (patched(4, 2), "truncated before one of its kinds"),
        (patched(0, len(good) + 8), "too large"),
        (patched(0, len(good) - 4), "misaligned"),
        (patched(8, 3), "unknown kind"),
        (patched(4, 4), "more kinds"),
        (patched(8, CALLS), "numbers of sites"),
    ]


@pytest.mark.parametrize("order", "<>")
def test_bad_value_data_is_refused(order):
    for values, cause in damaged_values(order):
        write("bad", raw_profile([Function("f", [1], values={SIZES: [[]]})], order=order, values=values))
        with pytest.raises(FerruleError, match=f"bad: at offset 0x[0-9a-f]+: the value data .*{cause}"):
            load("bad")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (one_run()[:200], "cut short in the function records"),
        (one_run() + b"junkjunk", "is not another profile"),
        (raw_profile([Function("f", [1])], version=12), "version 12 is not supported"),
        (raw_profile([Function("f", [1 << 57])]), "excessively large counter"),
        (raw_profile([Function("f", [])]), "number of counters is zero"),
        (raw_profile([Function("f", [1])], flags=IR | 1 << 59), "must be correlated"),
        (b"\x81rforpm\xff" + bytes(64), "memory profile"),
        (b"main:184019:0\n 4: 534\n", "sample profile"),
        (b"", "the profile is empty"),
        (b"\x7fELF\2\1\1\0\0", "not a raw, indexed or text profile"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_file_and_the_cause(data, cause):
    error = profdata("show", write("bad", data), status=1).err
    assert "error: bad:" in error and cause in error


@pytest.mark.parametrize("form", ["--binary", "--extbinary"])
def test_binary_sample_profiles_are_refused(form):
    peer("merge", "--sample", form, write("in", "main:184019:0\n 4: 534\n"), "-o", "sample")
    assert "sample: this is a sample profile" in profdata("merge", "sample", "-o", "out", status=1).err
    assert "is for sample profiles" in profdata("merge", "--sample", "sample", "-o", "out", status=1).err


@pytest.mark.parametrize("form", ["raw", "--binary", "--text"])
def test_random_damage_gives_a_profile_or_an_error(form, tmp_path):
    write("good", one_run())
    if form != "raw":
        profdata("merge", form, "--keep-vtable-symbols", "good", "-o", "good")
    good, dice, refused = (tmp_path / "good").read_bytes(), random.Random(1), 0
    for _ in range(600):
        data = bytearray(good)
        at, size = dice.randrange(len(data)), dice.choice([1, 1, 8])
        data[at : at + size] = dice.choice(
            [b"\xff" * size, bytes(size), b"\xff" * (size - 1) + b"\x7f", dice.randbytes(size)]
        )
        try:
            load(write("bad", bytes(data)))
        except FerruleError as error:
            assert str(error).startswith("bad:")
            refused += 1
    assert refused > 50
