import random
import struct
from pathlib import Path

import pytest

from ferrule.store import adding, members, pools
from ferrule.store.blocks import HEADER_SIZE, Blocks
from ferrule.store.capture import add_snapshot
from ferrule.store.restore import restore_snapshot
from ferrule.store.split.plans import EVERYTHING
from ferrule.store.split.workshop import Workshop, object_format
from ferrule.store.store import Store
from tests.support.commands import run, write
from tests.support.store import PROGRAM, SORTS, compile_sort, tree


def put_and_inspect(path, store=None):
    """Return an object's record and streams, having checked that another reader gets it back."""
    store = store or Store("store", create=True)
    data = Path(path).read_bytes()
    store.put(path, data)
    assert Store("store").get(path) == data
    record = store.index.find(store.index.find_key(path).id)
    with store.reader.tools() as tools:
        return record, store.reader.streams(record, tools)


@pytest.mark.parametrize("sort", SORTS)
def test_each_sort_of_object_is_split_and_an_edit_costs_little(sort):
    compile_sort(sort, "old.o")
    compile_sort(sort, "new.o", parameters="long by, char how", preamble="\n\n\n")
    old, streams = put_and_inspect("old.o")
    assert old.kind == SORTS[sort][0] and SORTS[sort][1] in streams
    new, _ = put_and_inspect("new.o")
    assert new.end - new.first_new < (old.end - old.first_new) / 6
    assert new.base == old.id  # found by its blocks: it has no name


@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_gcc_objects_are_split_also_after_a_partial_link(version):
    for name in "ab":
        write(
            f"{name}.c",
            f"struct s {{ int x; struct s *next; }}; int {name}(struct s *p) {{ int n = 0; for (; p; p = p->next) n += p->x; return n; }}",
        )
        run("gcc", version, "-O2", "-c", f"{name}.c")
    run("ld.lld", "-r", "a.o", "b.o", "-o", "both.o")
    for path in ("a.o", "both.o"):
        record, streams = put_and_inspect(path)
        assert record.kind == "elf" and "siblings" in streams


@pytest.mark.parametrize("flags", [[], ["-Wa,-mbig-obj"]])
def test_coff_from_the_gnu_assembler_is_split(flags):
    write("p.cpp", PROGRAM.replace("PARAMETERS", ""))
    run("x86_64-w64-mingw32-g++-posix", "-g", *flags, "-c", "p.cpp")
    assert put_and_inspect("p.o")[0].kind == "coff"


def blocks_by_name(path, blocks):
    """Return, for each string, the blocks of the entries that have it as an attribute."""
    workshop, data = Workshop(), Path(path).read_bytes()
    workshop.split(object_format(data), data, EVERYTHING)
    workshop.sharer.share(blocks)
    parts, found = workshop.parts, {}
    for piece in range(len(parts.texts)):
        for link in range(parts.link_starts[piece], parts.link_starts[piece + 1]):
            found.setdefault(parts.texts[parts.links[link]], set()).add(workshop.sharer.numbers[piece])
    return found


@pytest.mark.parametrize("sort", ["elf4", "elf5", "mac4", "mac5"])
def test_a_changed_method_leaves_its_parent_and_siblings_shared(sort):
    compile_sort(sort, "old.o")
    compile_sort(sort, "new.o", parameters="int by,\n\n Colour colour")
    blocks = Blocks()
    old, new = blocks_by_name("old.o", blocks), blocks_by_name("new.o", blocks)
    for name in (b"shapes", b"Box", b"first_sibling", b"second_sibling", b"row"):
        assert old[name] == new[name], name
    assert old[b"changed"].isdisjoint(new[b"changed"])


@pytest.mark.parametrize("tag", [0x39, 0x0B], ids=["namespaces", "blocks"])
def test_100000_levels_of_nesting(tag):
    """Each level also refers to the next, so the links are as deep as the tree."""
    write("deep.s", f"""
        .section .debug_abbrev
        .byte 1, 0x11, 1, 0, 0,  2, {tag}, 1, 0x49, 0x13, 0, 0,  0
        .section .debug_info
        start: .long end - start - 4; .short 4; .long 0; .byte 8, 1
        .rept 100000
        .byte 2; .long . + 4 - start
        .endr
        .fill 100001, 1, 0
        end:
    """)  # fmt: skip
    run("llvm-mc", "-triple=x86_64-linux", "-filetype=obj", "deep.s", "-o", "deep.o")
    record, streams = put_and_inspect("deep.o")
    assert record.kind == "elf" and "unit headers" in streams
    assert record.end > 100_000 or tag == 0x0B


@pytest.mark.parametrize("layout", ["gnu", "darwin", "coff"])
def test_an_archive_shares_its_members_with_loose_objects(builds, layout):
    run("llvm-ar", "rc", f"--format={layout}", "lib.a", "one/obj/elf5.o", "one/obj/mingw.o", "one/notes.txt")
    store = Store("store", create=True)
    add_snapshot(store, "one", "one")
    record, _ = put_and_inspect("lib.a", store)
    assert record.kind == "composite" and len(store.reader.members(record)) >= 2
    assert sum(group.end - group.first for group in store.index.groups("WHERE pack > 1")) == 0


def test_large_files_go_in_slices_and_large_archives_in_members(builds, monkeypatch):
    for module in (adding, members):
        monkeypatch.setattr(module, "SLICE_SIZE", 10_000)
    noise = random.Random(1).randbytes(95_000)
    write("one/noise", noise)
    write("one/more noise", noise + b"!")
    run("llvm-ar", "rc", "one/lib.a", "one/obj/elf5.o", "two/obj/mac4.o")
    store = Store("store", create=True)
    add_snapshot(store, "one", "one")
    restore_snapshot(store, "one", "out")
    assert tree("out") == tree("one")
    assert len(store.index.objects("WHERE kind = 'macho'")) == 2
    assert sum(record.size for record in store.index.objects("WHERE kind = 'plain'")) < 110_000


def test_damaged_objects_are_kept_exactly(builds):
    chance = random.Random(6)
    for path in Path("one/obj").iterdir():
        for number in range(150):
            data = bytearray(path.read_bytes())
            for _ in range(chance.choice([1, 3, 30])):
                data[chance.randrange(len(data) if number % 3 else 600)] = chance.choice([0, 1, 127, 128, 255])
            write(f"bad/{number}{path.name}", bytes(data[: chance.randrange(len(data))] if number % 10 == 0 else data))
    add_snapshot(Store("store", create=True), "bad", "bad")
    restore_snapshot(Store("store"), "bad", "out")
    assert tree("out") == tree("bad")


def test_an_object_that_does_not_come_back_the_same_is_split_less(builds):
    data = bytearray(Path("one/obj/mac4.o").read_bytes())
    data[data.index(b"HSAH") + 32] ^= 1  # a bucket, which joining would recompute
    record, streams = put_and_inspect(write("odd.o", bytes(data)))
    assert record.kind == "macho" and "unit headers" in streams and "accelerator items" not in streams


def test_a_full_pool_is_followed_by_another(builds, monkeypatch):
    monkeypatch.setattr(pools, "POOL_BLOCKS", 300)
    store = Store("store", create=True)
    for name in builds:
        add_snapshot(store, name, name)
    assert len({group.pool for group in store.index.groups()}) > 3
    for name in builds:
        restore_snapshot(Store("store"), name, f"out/{name}")
        assert tree(f"out/{name}") == tree(name)


def test_line_programs_are_split_into_rows_and_odd_opcodes_are_kept():
    rows = "\n".join(
        f".loc {1 + n % 2} {line} {n % 5} discriminator {n % 3} is_stmt {n % 2}\n.fill {size}, 1, 0x90\nnop"
        for n, (line, size) in enumerate([(1, 0), (9, 16), (0, 17), (4, 40), (900, 400), (899, 0), (70000, 3)] * 9)
    )
    write("lines.s", f'.file 1 "a.c"\n.file 2 "b.h"\n{rows}\n')
    for assembler in (["gcc", "-c"], ["llvm-mc", "-triple=x86_64-linux", "-filetype=obj"]):
        run(*assembler, "lines.s", "-o", "lines.o")
        assert len(put_and_inspect("lines.o")[1]["line advances"]) >= 63  # no row had to be kept as it is
    data = Path("lines.o").read_bytes()
    odd = data.replace(b"\x04\x02\x05\x01", b"\x05\x01\x04\x02").replace(b"\x04\x02\x05\x03", b"\x09\x01\x00\x07")
    assert 40 < len(put_and_inspect(write("odd.o", odd))[1]["line advances"]) < 63 + 9


@pytest.mark.parametrize(("addend", "stream"), [(-8, "relocation addends"), (1 << 60, "elf relocations 5")])
def test_any_addend_comes_back(addend, stream):
    write("table.s", f".data\n.rept 50\n.quad a\n.endr\n.quad b + {addend}, a + 1, c, b\n.long c - .\n")
    run("llvm-mc", "-triple=x86_64-linux", "-filetype=obj", "table.s", "-o", "table.o")
    record, streams = put_and_inspect("table.o")
    assert record.kind == "elf" and stream in streams


def shared(path, blocks):
    workshop, data, first = Workshop(), Path(path).read_bytes(), len(blocks.starts)
    workshop.split(object_format(data), data, EVERYTHING)
    workshop.sharer.share(blocks)
    workshop.sharer.describe(blocks, first)
    return workshop


def test_a_list_of_blocks_is_written_alike_whether_they_are_new_or_old():
    """Or the next version of an object would pay for its whole list."""
    compile_sort("elf5", "a.o")
    blocks = Blocks()
    assert shared("a.o", blocks).parts.written_streams() == shared("a.o", blocks).parts.written_streams()


def test_the_instances_of_a_template_share_their_models():
    compile_sort("elf4", "a.o")
    blocks = Blocks()
    workshop = shared("a.o", blocks)
    streams = workshop.groups.encode(blocks, 1, len(blocks.starts), None)
    assert len(streams["child known tokens"]) > len(streams["child tokens"])
    assert workshop.groups.check(blocks, 1, len(blocks.starts), streams) == len(blocks.heap) - HEADER_SIZE
    assert len(workshop.parts.written_streams().get("exceptions", b"")) < 20  # the types of `this` need none


def overlapping_elf(names, symbols, copies):
    """An object with a string table, symbols that start at these places in it, and more sections over the same bytes."""
    table = b"".join(struct.pack("<I20x", offset) for offset in symbols)
    sections = [(0, 0, 0, 0), (3, 64, len(names), 0), (2, 64 + len(names), len(table), 1)]
    sections += [(1, 64, len(names), 0)] * copies
    headers = b"".join(struct.pack("<4xI16xQQI20x", *section) for section in sections)
    start = struct.pack("<6s10xH22xQ12xHH", b"\x7fELF\2\1", 1, 64 + len(names) + len(table), len(sections), 1)
    return start + names + table + headers


@pytest.mark.parametrize(("symbols", "copies", "kind"), [(3, 0, "elf"), (3, 500, "plain"), (500, 0, "plain")])
def test_sections_or_names_that_overlap_many_times_are_not_each_copied(symbols, copies, kind):
    write("odd.o", overlapping_elf(b"\0" + b"name" * 10_000 + b"\0", range(symbols), copies))
    assert put_and_inspect("odd.o")[0].kind == kind
