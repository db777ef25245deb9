"""The export trie: the names that an image offers, as a prefix tree.

    node   the size of its terminal part (0 if no name ends here), the terminal part, a count of children, the children
    terminal part   flags, and the symbol's offset from the image's header
    child  the text of its edge, ended by a zero, and the offset of its node

Numbers are LEB128, so a node's size depends on where its children lie. The root comes first. All other nodes come
after their children, so one walk places them.

The reader gives an export list: for each name, a byte of flags and then the name, ended by a zero.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, Column64, SpanColumn
from ferrule.core.numbers import MAX_U8, MAX_U32
from ferrule.core.sorting import ByName, sorted_rows
from ferrule.core.span import Span, damaged, part, require, rest, to_bytes, u8, u64
from ferrule.formats.macho.leb128 import Stream, append_uleb, uleb_size

DEEPEST = 4096
# Names share their edges, so a small trie can stand for an enormous list. It may come to this many times its size,
MOST_EXPANSION = 64
ALWAYS_ALLOWED = 64 << 20  # and this many bytes more.


@cython.final
@cython.cclass
class TrieWriter:
    names: SpanColumn
    flags: Column8
    offsets: Column64
    order: Column32
    shared: Column32  # by position in `order`: how many bytes a name has in common with the one before
    out: Buffer
    edges: SpanColumn  # a stack of the children of unfinished nodes
    edge_nodes: Column32

    def __init__(self, arena: Arena) -> None:
        self.names = SpanColumn(arena)
        self.flags = Column8(arena)
        self.offsets = Column64(arena)
        self.shared = Column32(arena)
        self.out = Buffer(arena)
        self.edges = SpanColumn(arena)
        self.edge_nodes = Column32(arena)

    @cython.cfunc
    @cython.nogil
    def add(self, name: Span, flags: int64_t) -> None:
        self.names.append(name)
        self.flags.append(flags)

    def sort(self) -> None:
        """This is most of the work, and needs no addresses. The caller then fills `offsets`."""
        self.order = sorted_rows(Column32(self.out.arena, self.names.size), ByName(self.names))
        with cython.nogil:
            for position in range(self.names.size):
                self.shared.append(common_prefix(self.name_at(position - 1), self.name_at(position)) if position else 0)

    def encode(self) -> Buffer:
        if self.names.size:
            with cython.nogil:
                self.write_nodes()
        return self.out

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def name_at(self, position: int64_t) -> Span:
        return self.names.get(self.order.peek(position))

    @cython.cfunc
    @cython.nogil
    def write_nodes(self) -> None:
        room: int64_t = 2 + 2 * 10  # for the root: its terminal part, and its edges with the longest offsets
        total: int64_t = 0
        for position in range(self.names.size):
            total += self.name_at(position).size - self.shared.get(position) + 16
        start: int64_t = 0
        while start < self.names.size:
            end = self.end_of_run(start, self.names.size, 0)
            room += self.depth_of(start, end) + 1 + uleb_size(MAX_U32)
            start = end
        self.out.reserve(total + 2 * room)
        self.out.resize(room)
        root = self.write_node(0, self.names.size, 0)
        self.out.put(0, rest(self.out.span(), root))
        self.out.resize(root)

    @cython.cfunc
    @cython.nogil
    def end_of_run(self, start: int64_t, limit: int64_t, depth: int64_t) -> int64_t:
        """Return the end of the names that go down the same edge as the first."""
        end = start + 1
        while end < limit and self.shared.get(end) > depth:
            end += 1
        return end

    @cython.cfunc
    @cython.nogil
    def depth_of(self, start: int64_t, end: int64_t) -> int64_t:
        depth = self.name_at(start).size
        for position in range(start + 1, end):
            depth = min(depth, self.shared.get(position))
        return depth

    @cython.cfunc
    @cython.nogil
    def write_node(self, first: int64_t, limit: int64_t, depth: int64_t) -> int64_t:
        is_terminal: cython.bint = self.name_at(first).size == depth
        first_edge = self.edges.size
        start = first + is_terminal
        while start < limit:
            end = self.end_of_run(start, limit, depth)
            child_depth = self.depth_of(start, end)
            child = self.write_node(start, end, child_depth)
            self.edges.append(part(self.name_at(start), depth, child_depth - depth))
            self.edge_nodes.append(child)
            start = end
        node = self.out.size
        if is_terminal:
            row = self.order.get(first)
            self.out.append8(1 + uleb_size(self.offsets.get(row)))
            self.out.append8(self.flags.get(row))
            append_uleb(self.out, self.offsets.get(row))
        else:
            self.out.append8(0)
        self.out.append8(self.edges.size - first_edge)
        for edge in range(first_edge, self.edges.size):
            self.out.append_c_string(self.edges.get(edge))
            append_uleb(self.out, self.edge_nodes.get(edge))
        self.edges.resize(first_edge)
        self.edge_nodes.resize(first_edge)
        return node


@cython.cfunc
@cython.nogil
def common_prefix(left: Span, right: Span) -> int64_t:
    limit = min(left.size, right.size)
    size: int64_t = 0
    while size + 8 <= limit and u64(left, size) == u64(right, size):
        size += 8
    while size < limit and u8(left, size) == u8(right, size):
        size += 1
    return size


@cython.final
@cython.cclass
class TrieReader:
    stream: Stream
    name: Buffer
    exports: Buffer
    visited: Column8
    allowance: int64_t

    def __init__(self, arena: Arena, size: int64_t) -> None:
        self.stream = Stream()
        self.name = Buffer(arena)
        self.exports = Buffer(arena)
        self.visited = Column8(arena, size)
        self.allowance = MOST_EXPANSION * size + ALWAYS_ALLOWED

    @cython.cfunc
    @cython.nogil
    def visit(self, trie: Span, node: int64_t, depth: int64_t) -> None:
        require(trie, node, 1, b"a node of the export trie lies outside it")
        if self.visited.get(node) or depth > DEEPEST:
            damaged(trie, node, b"the export trie is not a tree")
        self.visited.set(node, 1)
        self.allowance -= self.name.size
        if self.allowance < 0:
            damaged(trie, node, b"the names in the export trie are far longer than the trie")
        self.stream.start(trie, node)
        terminal_size = self.stream.count()
        children = self.stream.at + terminal_size
        if terminal_size:
            self.exports.append8(self.stream.uleb() & MAX_U8)
            self.exports.append_c_string(self.name.span())
        at = children + 1
        prefix_size = self.name.size
        for _ in range(u8(trie, children)):
            self.stream.start(trie, at)
            self.name.append(self.stream.text())
            child = self.stream.count()
            at = self.stream.at
            self.visit(trie, child, depth + 1)
            self.name.resize(prefix_size)


def read_exports(arena: Arena, trie: memoryview) -> bytes:
    reader: TrieReader = TrieReader(arena, len(trie))
    if trie:
        reader.visit(arena.hold(trie), 0, 0)
    return to_bytes(reader.exports.span())
