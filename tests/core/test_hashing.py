"""The hashes give the same result whether or not their libraries' C functions can be reached."""

import hashlib
import random

import pytest
import xxhash

from ferrule.core import hashing
from ferrule.core.arena import Arena
from ferrule.core.outputs import Outputs
from ferrule.linkers.macho.pages import PageWriter

PAGE = 4096
EXPECTED = {
    True: lambda page: hashlib.sha256(page).digest(),
    False: lambda page: xxhash.xxh3_128_digest(page)[::-1],
}


@pytest.mark.parametrize("is_hidden", [False, True])
@pytest.mark.parametrize("signs", [False, True])
def test_hashes_of_pages(signs, is_hidden, monkeypatch):
    if is_hidden:
        monkeypatch.setattr(hashing, "address_in", lambda module, name: 0)
    assert bool(hashing.Xxh3().function) != is_hidden
    chance = random.Random(0)
    data = chance.randbytes(9000) + bytes(20_000) + chance.randbytes(3 * PAGE)
    with Outputs() as outputs:
        pages = PageWriter(Arena(), outputs.create("out"), 0, signs=signs)
        pages.grow(len(data))
        pages.write(0, data[:9000])
        pages.write(29_000, data[29_000:])
        hashes = pages.all_hashes(len(data))
    assert hashes == b"".join(EXPECTED[signs](data[at : at + PAGE]) for at in range(0, len(data), PAGE))
