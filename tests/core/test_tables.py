import random

import pytest

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32
from ferrule.core.errors import FerruleError
from ferrule.core.numbers import aligned
from ferrule.core.sorting import sorted_rows
from ferrule.core.span import address_of


def test_rows_and_values_are_checked():
    column = Column32(Arena(), 2)
    column[1] = 2**32 - 1
    assert column.to_list() == [0, 2**32 - 1]
    for row in (2, -1):
        with pytest.raises(IndexError):
            column[row]
    for narrow, value in ((column, 2**32), (column, -1), (Column8(Arena(), 1), 256)):
        with pytest.raises(FerruleError, match="does not fit"):
            narrow[0] = value


def test_arithmetic_is_64_bits_wide():
    assert aligned(2**32 - 1, 4096) == 2**32
    with pytest.raises(FerruleError):
        aligned(2**63 - 1, 4096)


def test_a_view_outlives_growth_and_its_owner():
    buffer = Buffer(Arena())
    buffer.extend(b"first")
    view = buffer.view()
    buffer.extend(bytes(100 << 20))
    del buffer
    assert view == b"first"


def test_memory_that_was_given_back_is_zero_again_and_has_one_owner():
    arena, size = Arena(), 4 << 20
    old = Buffer(arena)
    old.extend(b"x" * size)
    start = address_of(old.view())
    old.give_back()
    first, second = Buffer(arena, size // 4), Buffer(arena, size // 4)
    assert address_of(first.view()) == start and len(old) == 0
    old.extend(b"y" * size)
    first.view()[:] = b"z" * len(first)
    assert second.view() == bytes(size // 4) and old.view() == b"y" * size


def test_sorting_is_stable():
    generator = random.Random(0)
    values = [generator.choice([generator.getrandbits(32), 7]) for _ in range(5000)]
    keys = Column32(Arena())
    keys.extend(values)
    assert sorted_rows(keys).to_list() == sorted(range(len(values)), key=values.__getitem__)
