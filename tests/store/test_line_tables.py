"""A count in a line table does not decide how much memory splitting takes."""

from tests.support.commands import run, write
from tests.support.store import ferrule_store, tree

# Version 5, with no standard opcodes, and 2^28 directories that each have 255 checksums.
TABLE = """.section .debug_line
.long 400000
.short 5
.fill 11, 1, 0
.byte 1, 255
.fill 255, 2, 0x1e05
.uleb128 0x10000000
.fill 400000, 1, 0
"""


def test_more_entries_than_the_table_holds():
    write("in/keep", "")
    run("clang", "--target=x86_64-linux", "-c", write("a.s", TABLE), "-o", "in/a.o")
    run("prlimit", f"--as={1 << 31}", "ferrule", "store", "--dir", "store", "--threads=1", "add", "one", "in")
    ferrule_store("restore", "one", "out")
    assert tree("out") == tree("in")
