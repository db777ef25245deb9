"""Profiles and flags whose numbers are far beyond the usual."""

import struct

import pytest

from tests.support.commands import write
from tests.support.profiles import Function, counts_in, profdata, raw_profile, text_profile

HEADER_SIZE, RECORD_SIZE, COUNTER_POINTER, COUNTER_COUNT = 128, 64, 16, 48


def sharing(copies, counters):
    """Every record claims all the first one's counters."""
    data = bytearray(raw_profile([Function("f", [1] * counters), *[Function("f", [0])] * (copies - 1)]))
    (pointer,) = struct.unpack_from("<q", data, HEADER_SIZE + COUNTER_POINTER)
    for at in range(0, copies * RECORD_SIZE, RECORD_SIZE):
        struct.pack_into("<q", data, HEADER_SIZE + at + COUNTER_POINTER, pointer - at)
        struct.pack_into("<I", data, HEADER_SIZE + at + COUNTER_COUNT, counters)
    return write("shared", bytes(data))


def test_records_may_share_counters_within_reason():
    profdata("merge", sharing(100, 5), "-o", "out")
    assert counts_in("out") == {"f": [100] * 5}
    error = profdata("show", sharing(2000, 2000), status=1).err
    assert "shared: " in error and "claim far more counters" in error


def test_a_site_with_a_million_values():
    """Searching the site for each value would outlast the time that a command is given."""
    count = 1_000_000
    values = "".join(f"{size}:{size}\n" for size in range(count))
    write("many", f":ir\nf\n7\n1\n1\n1\n1\n1\n{count}\n{values}")
    lines = profdata("merge", "--text", "many", "many").out.split()
    assert lines[-256:] == ["255", *(f"{size}:{2 * size}" for size in range(count - 1, count - 256, -1))]


@pytest.mark.parametrize("number", ["9" * 30, "0" * 20 + "9" * 30, "9" * 5000], ids=["long", "padded", "huge"])
def test_numbers_that_are_too_large(number):
    text_profile("a", f=[1])
    assert "positive integer" in profdata("merge", f"--weighted-input={number},a", "-o", "out", status=1).err
    assert "whole number" in profdata("merge", "a", f"-j{number}", "-o", "out", status=1).err
    assert "whole number" in profdata("show", "a", f"--value-cutoff={number}", status=1).err


def test_a_comment_does_not_make_a_sample_profile():
    assert "expected a function hash" in profdata("show", write("bad", "# at 10:30:00\nf\nx\n"), status=1).err
