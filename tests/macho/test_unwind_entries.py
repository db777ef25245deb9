"""Compact unwind entries of every shape, side by side in one object."""

import random
from pathlib import Path

import pytest

from tests.support.macho import build, link, link_like_lld
from tests.support.macho_images import dump

FRAMELESS, FRAME = 0x0200_0000, 0x0400_0000
HAS_LSDA = 0x4000_0000
MAIN = ".globl _main\n.p2align 2\n_main: ret\n.globl _handler\n_handler: ret\n"


def random_source(chance, prefix):
    code, entries, tables = [], [], []
    for number in range(40):
        is_weak = chance.random() < 0.3
        name, size = f"_{'shared' if is_weak else prefix}{number}", 4 * chance.randint(1, 9)
        code += [f".globl {name}", f".weak_definition {name}" * is_weak, f"{name}:", f"L{number}: .space {size}"]
        encoding = chance.choice([FRAMELESS, FRAMELESS, FRAMELESS | 0x1000, FRAME])
        handlers = "0, 0"
        if chance.random() < 0.2:
            encoding, handlers = encoding | HAS_LSDA, f"_handler, table{number}"
            tables.append(f"table{number}: .long {number}")
        if chance.random() < 0.85:
            start = name if chance.random() < 0.2 and not is_weak else f"L{number}"
            length = chance.choice([size, size, size - 4, 4]) or size
            entries.append(f".quad {start}\n.long {length}, {encoding}\n.quad {handlers}")
    parts = [".p2align 2", *code, ".section __TEXT,__gcc_except_tab", *tables]
    return "\n".join([*parts, ".section __LD,__compact_unwind,regular,debug", *entries, ".subsections_via_symbols"])


def objects_for(seed):
    chance = random.Random(seed)
    return [build("main.s", MAIN), *(build(f"{name}.s", random_source(chance, name)) for name in "ab")]


@pytest.mark.parametrize("seed", range(4))
def test_the_table_is_llds(seed):
    link_like_lld(*objects_for(seed))


def test_the_table_ends_where_the_last_entry_does():
    source = "_last: Lstart: .space 16\n.section __LD,__compact_unwind,regular,debug\n"
    source += f".quad Lstart\n.long 12, {FRAME}\n.quad 0, 0\n.subsections_via_symbols"
    link(build("main.s", MAIN), build("last.s", f".p2align 2\n{source}"))
    rows = [line for line in dump("out", "--unwind-info").splitlines() if "2nd level page offset" in line]
    first, end = (int(row.split("function offset=")[1][:10], 16) for row in rows)
    assert end - first == 8 + 12


def test_a_relink_recalls_the_entries_that_are_not_plain():
    objects = objects_for(0)
    link(*objects)
    expected = Path("out").read_bytes()
    link(*objects, "-incremental")
    assert "scans recalled: 3" in link(*objects, "-incremental", "-v").err
    assert Path("out").read_bytes() == expected
