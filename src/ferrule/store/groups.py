"""A group is a range of a pool's blocks that is compressed as one. This turns it into streams, and back.

The instances of a template, and the copies of an inlined call, are blocks that differ only in their links. So the text
and lines of a block with links are a **model**, which is written once in a group and numbered. A later block names its
model, and each of its links is compared with that of the model's last block. It is the same, or what replaced that link
the last time, or what followed the link before it the last time. Only the rest need a number.

Blocks without a parent, which are inlined calls, have streams and cursors of their own.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.columns import Column8, Column32, clear
from ferrule.core.digest import DigestTable, digest_of, mix
from ferrule.core.span import NOT_FOUND, Span, before, c_string, damaged, equal, find, part, rest, u32
from ferrule.store.blocks import (
    HEADER_SIZE,
    LINE_COUNT,
    LINK_COUNT,
    NO_BLOCK,
    TEXT_SIZE,
    WORD,
    Blocks,
    block_size,
    lines_start,
    text_start,
)
from ferrule.store.cursors import Cursors, next_byte
from ferrule.store.parts import Parts, Stream, refill

# The sorts of block.
NAME = 0
OTHER = 1  # has neither links nor lines, but a zero in its text: mostly code
NEW_MODEL = 2
NEW_ORPHAN_MODEL = 3
AS_LAST_TIME = 4  # the model that last came after the one before
NEXT_MODEL = 5
SAME_MODEL = 6
LISTED_MODEL = 7

# Format 1 has no models. Its groups are those with a stream "sorts".
V1_NAME = 0
V1_LINKED = 1

# Tokens that `Cursors` does not use.
SAME_LINK = 0x1F
SAME_REPLACEMENT = 0x2F
SAME_FOLLOWER = 0x3F

END_OF_TEXT = 0xFE  # a text that has this byte is cut there, and the rest follows the counts
EMPTY_BLOCK = 1  # the first of every pool, and so the parent of a block that has none
LINK_SLOTS = 1 << 16
EXPECTED_MODELS = 1 << 16


def block_count(streams: dict[str, bytes]) -> int:
    """Each block has a byte for its sort."""
    return len(streams.get("sorts") or streams.get("block sorts", b""))


@cython.final
@cython.cclass
class Family:
    """The streams for the blocks that have a parent, or for those that have none."""

    texts: Stream
    lines: Stream
    known_tokens: Stream  # for blocks whose model is not new
    cursors: Cursors
    first_link: int64_t  # that is written

    def __init__(self, parts: Parts, name: str, first_link: int64_t) -> None:
        self.texts = parts.stream(f"{name} texts")
        self.lines = parts.stream(f"{name} lines")
        self.known_tokens = parts.stream(f"{name} known tokens")
        self.cursors = Cursors(parts, name)
        self.first_link = first_link


@cython.final
@cython.cclass
class GroupCoder:
    parts: Parts
    sorts: Stream
    names: Stream
    others: Stream
    listed: Stream
    children: Family
    orphans: Family
    contents: DigestTable  # numbers the models
    last_blocks: Column32  # by model, as are the next two
    successors: Column32
    are_orphans: Column8
    model: int64_t
    link: int64_t
    replacements: Column32  # by link
    followers: Column32
    scratch: Buffer
    v1_sorts: Stream
    v1_blocks: Family

    def __init__(self, arena: Arena) -> None:
        self.parts = Parts(arena)
        self.sorts = self.parts.stream("block sorts")
        self.names = self.parts.stream("names")
        self.others = self.parts.stream("other texts")
        self.listed = self.parts.stream("listed models")
        self.children = Family(self.parts, "child", 0)
        self.orphans = Family(self.parts, "orphan", 1)
        self.contents = DigestTable(arena)
        self.last_blocks = Column32(arena)
        self.successors = Column32(arena)
        self.are_orphans = Column8(arena)
        self.replacements = Column32(arena)
        self.followers = Column32(arena)
        self.scratch = Buffer(arena)
        self.v1_sorts = self.parts.stream("sorts")
        self.v1_blocks = Family(self.parts, "link", 0)
        self.v1_blocks.texts = self.parts.stream("linked texts")
        self.v1_blocks.lines = self.parts.stream("first lines")

    def encode(self, blocks: Blocks, first: int64_t, end: int64_t, live: Column8 | None) -> dict[str, bytes]:
        """A block that is not marked `live` is left empty, so that the others keep their numbers."""
        self.parts.start_joining({})
        marks: Column8 = Column8(self.parts.arena) if live is None else live
        with cython.nogil:
            self.start()
            self.contents.reset(min(end - first, EXPECTED_MODELS))
            self.contents.skip_number()
            for number in range(first, end):
                self.put(blocks, number if marks.size == 0 or marks.get(number) else NO_BLOCK)
        return self.parts.written_streams()

    def check(self, blocks: Blocks, first: int64_t, end: int64_t, streams: dict[str, bytes]) -> int:
        """Make sure that each block comes back the same, or empty. Return the memory that they take."""
        self.parts.start_joining(streams)
        total: int64_t = 0
        with cython.nogil:
            self.start()
            for number in range(first, end):
                original = blocks.block(number)
                refill(self.scratch, block_size(original))
                size = self.take(blocks, number, self.scratch, 0)
                total += size
                if size > HEADER_SIZE and not equal(self.scratch.part(0, size), part(original, 0, size)):
                    damaged(original, 0, b"a block does not come back the same")
        return total

    def decode(self, blocks: Blocks, first: int64_t, end: int64_t, streams: dict[str, bytes], at: int64_t) -> None:
        """Fill the room that `Blocks.set_aside` gave. Threads may do so for different groups at once."""
        try:
            self.parts.start_joining(streams)
            with cython.nogil:
                self.take_all(blocks, first, end, at)
        finally:
            blocks.filling -= 1
        self.parts.start_joining({})  # lets the streams go

    @cython.cfunc
    @cython.nogil
    def take_all(self, blocks: Blocks, first: int64_t, end: int64_t, at: int64_t) -> None:
        self.start()
        for number in range(first, end):
            start = at
            at = (
                self.take_v1(blocks.heap, at) if self.v1_sorts.data.size else self.take(blocks, number, blocks.heap, at)
            )
            blocks.starts.set(number, start)

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        self.children.cursors.reset()
        self.orphans.cursors.reset()
        self.v1_blocks.cursors.reset()
        clear(self.last_blocks)
        clear(self.successors)
        clear(self.are_orphans)
        clear(self.replacements)
        clear(self.followers)
        self.replacements.resize(LINK_SLOTS)
        self.followers.resize(LINK_SLOTS)
        self.model = self.link = 0
        self.add_model(False)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def add_model(self, is_orphan: cython.bint) -> int64_t:
        self.last_blocks.append(NO_BLOCK)
        self.successors.append(self.last_blocks.size)
        self.are_orphans.append(is_orphan)
        return self.last_blocks.size - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def use_model(self, model: int64_t, number: int64_t) -> None:
        self.successors.set(self.model, model)
        self.last_blocks.set(model, number)
        self.model = model

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def follow(self, link: int64_t) -> None:
        self.followers.set(self.link & (LINK_SLOTS - 1), link)
        self.link = link

    @cython.cfunc
    @cython.nogil
    def put(self, blocks: Blocks, number: int64_t) -> None:
        block = blocks.block(number)
        text = part(block, text_start(block), u32(block, TEXT_SIZE))
        if u32(block, LINK_COUNT) or u32(block, LINE_COUNT):
            self.use_model(self.put_linked(blocks, block), number)
        elif find(text, 0) == NOT_FOUND:
            self.sorts.put(NAME)
            self.names.written.append_c_string(text)
        else:
            self.sorts.put(OTHER)
            self.others.put_sized(text)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_linked(self, blocks: Blocks, block: Span) -> int64_t:
        """Return the block's model."""
        is_orphan: cython.bint = u32(block, LINK_COUNT) > 0 and u32(block, HEADER_SIZE) == EMPTY_BLOCK
        content = digest_of(part(block, text_start(block), block_size(block) - text_start(block)))
        model = self.contents.add(mix(content, 2 * u32(block, LINK_COUNT) + is_orphan, u32(block, LINE_COUNT)))
        if model == self.last_blocks.size:
            self.sorts.put(NEW_ORPHAN_MODEL if is_orphan else NEW_MODEL)
            if is_orphan:
                self.put_new(self.orphans, block)
            else:
                self.put_new(self.children, block)
            return self.add_model(is_orphan)
        self.put_model(model)
        if is_orphan:
            self.put_known(self.orphans, block, blocks.block(self.last_blocks.get(model)))
        else:
            self.put_known(self.children, block, blocks.block(self.last_blocks.get(model)))
        return model

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def put_model(self, model: int64_t) -> None:
        if model == self.successors.get(self.model):
            self.sorts.put(AS_LAST_TIME)
        elif model in (self.model, self.model + 1):
            self.sorts.put(SAME_MODEL if model == self.model else NEXT_MODEL)
        else:
            self.sorts.put(LISTED_MODEL)
            self.listed.written.append8(model & 0xFF)
            self.listed.put(model >> 8)

    @cython.cfunc
    @cython.nogil
    def put_new(self, family: Family, block: Span) -> None:
        """The counts follow the text, so that texts which start alike are written alike."""
        text = part(block, text_start(block), u32(block, TEXT_SIZE))
        start = before(text, END_OF_TEXT)
        family.texts.written.append(start)
        family.texts.written.append8(END_OF_TEXT)
        family.texts.put(u32(block, LINK_COUNT))
        family.texts.put(2 * u32(block, LINE_COUNT) + (start.size < text.size))
        if start.size < text.size:
            family.texts.put_sized(rest(text, start.size))
        for line in range(u32(block, LINE_COUNT)):
            family.lines.put_step(u32(block, lines_start(block) + WORD * line))
        for position in range(family.first_link, u32(block, LINK_COUNT)):
            link = u32(block, HEADER_SIZE + WORD * position)
            family.cursors.tokens.written.append8(self.token_for(family, link))
            self.follow(link)

    @cython.cfunc
    @cython.nogil
    def put_known(self, family: Family, block: Span, example: Span) -> None:
        for position in range(family.first_link, u32(block, LINK_COUNT)):
            link, old = u32(block, HEADER_SIZE + WORD * position), u32(example, HEADER_SIZE + WORD * position)
            token: int64_t = SAME_LINK
            if link != old:
                slot = old & (LINK_SLOTS - 1)
                token = SAME_REPLACEMENT if link == self.replacements.get(slot) else self.token_for(family, link)
                self.replacements.set(slot, link)
            family.known_tokens.written.append8(token)
            self.follow(link)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def token_for(self, family: Family, link: int64_t) -> int64_t:
        if link != self.link and link == self.followers.get(self.link & (LINK_SLOTS - 1)):
            return SAME_FOLLOWER
        return family.cursors.token_for(link)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def link_for(self, family: Family, token: int64_t) -> int64_t:
        if token == SAME_FOLLOWER:
            return self.followers.get(self.link & (LINK_SLOTS - 1))
        return family.cursors.number_for(token)

    @cython.cfunc
    @cython.nogil
    def take(self, blocks: Blocks, number: int64_t, out: Buffer, at: int64_t) -> int64_t:
        """Write a block, and return where it ends."""
        sort = next_byte(self.sorts)
        if sort in (NAME, OTHER):
            return self.take_unlinked(sort == NAME, out, at)
        if sort in (NEW_MODEL, NEW_ORPHAN_MODEL):
            self.use_model(self.add_model(sort == NEW_ORPHAN_MODEL), number)
            return self.take_new(self.children, out, at) if sort == NEW_MODEL else self.take_new(self.orphans, out, at)
        model = self.take_model(sort)
        example = blocks.block(self.last_blocks.get(model))
        self.use_model(model, number)
        if self.are_orphans.get(model):
            return self.take_known(self.orphans, example, out, at)
        return self.take_known(self.children, example, out, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_model(self, sort: int64_t) -> int64_t:
        if sort == AS_LAST_TIME:
            return self.successors.get(self.model)
        if sort == LISTED_MODEL:
            low = next_byte(self.listed)
            return low | self.listed.take() << 8
        return self.model + 1 if sort == NEXT_MODEL else self.model

    @cython.cfunc
    @cython.nogil
    def take_v1(self, out: Buffer, at: int64_t) -> int64_t:
        sort = self.v1_sorts.take()
        if sort != V1_LINKED:
            return self.take_unlinked(sort == V1_NAME, out, at)
        link_count = self.v1_blocks.texts.take()
        line_count = self.v1_blocks.texts.take()
        take_text(self.v1_blocks.texts, out, at, self.v1_blocks.texts.take(), link_count, line_count)
        return self.take_links_and_lines(self.v1_blocks, out, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_unlinked(self, is_name: cython.bint, out: Buffer, at: int64_t) -> int64_t:
        if is_name:
            end = take_text(self.names, out, at, c_string(self.names.data, self.names.at).size, 0, 0)
            self.names.at += 1
            return end
        return take_text(self.others, out, at, self.others.take(), 0, 0)

    @cython.cfunc
    @cython.nogil
    def take_new(self, family: Family, out: Buffer, at: int64_t) -> int64_t:
        start = before(rest(family.texts.data, family.texts.at), END_OF_TEXT)
        family.texts.at += start.size + 1
        link_count = family.texts.take()
        counts = family.texts.take()
        size = start.size + (family.texts.take() if counts & 1 else 0)
        text = put_header(out, at, size, link_count, counts >> 1)
        out.put(text, start)
        family.texts.take_bytes(out, text + start.size, size - start.size)
        return self.take_links_and_lines(family, out, at)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take_links_and_lines(self, family: Family, out: Buffer, at: int64_t) -> int64_t:
        block = rest(out.span(), at)
        link_count, line_count, end = u32(block, LINK_COUNT), u32(block, LINE_COUNT), at + lines_start(block)
        if family.first_link:
            out.put32(at + HEADER_SIZE, EMPTY_BLOCK)
        for position in range(family.first_link, link_count):
            self.follow(self.link_for(family, next_byte(family.cursors.tokens)))
            out.put32(at + HEADER_SIZE + WORD * position, self.link)
        for line in range(line_count):
            out.put32(end + WORD * line, family.lines.take_step())
        return end + WORD * line_count

    @cython.cfunc
    @cython.nogil
    def take_known(self, family: Family, example: Span, out: Buffer, at: int64_t) -> int64_t:
        out.put(at, part(example, 0, block_size(example)))
        for position in range(family.first_link, u32(example, LINK_COUNT)):
            link, token = u32(example, HEADER_SIZE + WORD * position), next_byte(family.known_tokens)
            if token != SAME_LINK:
                slot = link & (LINK_SLOTS - 1)
                link = self.replacements.get(slot) if token == SAME_REPLACEMENT else self.link_for(family, token)
                self.replacements.set(slot, link)
                out.put32(at + HEADER_SIZE + WORD * position, link)
            self.follow(link)
        return at + block_size(example)


@cython.cfunc
@cython.inline
@cython.nogil
def take_text(texts: Stream, out: Buffer, at: int64_t, size: int64_t, links: int64_t, lines: int64_t) -> int64_t:
    """Write a block's header and text, and return where the text ends."""
    text = put_header(out, at, size, links, lines)
    texts.take_bytes(out, text, size)
    return text + size


@cython.cfunc
@cython.inline
@cython.nogil
def put_header(out: Buffer, at: int64_t, size: int64_t, links: int64_t, lines: int64_t) -> int64_t:
    """Return where the text goes."""
    out.put32(at + TEXT_SIZE, size)
    out.put32(at + LINK_COUNT, links)
    out.put32(at + LINE_COUNT, lines)
    return at + HEADER_SIZE + WORD * links
