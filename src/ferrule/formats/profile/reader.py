"""Reads a profile of any form."""

from __future__ import annotations

import _thread

from ferrule.core.arena import Arena
from ferrule.core.errors import FormatError
from ferrule.core.threads import Workers
from ferrule.formats.profile.constants import VARIANT_MASK_IR_PROF, WORD
from ferrule.formats.profile.contents import MEMORY_REFUSAL, RAW, SAMPLE_REFUSAL, TEXT, Contents, Cursor, Trace
from ferrule.formats.profile.indexed import INDEXED_MAGIC, read_indexed
from ferrule.formats.profile.raw_header import RAW_MAGICS, RawSections
from ferrule.formats.profile.raw_program import Program
from ferrule.formats.profile.raw_targets import TargetNamer
from ferrule.formats.profile.tables import Counts

MEMORY_MAGICS = (b"\x81rforpm\xff", b"\xffmprofr\x81")
SAMPLE_MAGIC = b"\xd0\xb1\xf4\xc9\x94\xa8"  # the middle of "SPROF42" and a format byte, as a ULEB128 number
GCC_SAMPLE_MAGIC = b"adcg"
MAX_REMEMBERED_PROGRAMS = 256
MAX_REMEMBERED_FUNCTIONS = 1 << 20


class Programs:
    """The programs whose runs were read last. Threads share it."""

    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self.lock = _thread.allocate_lock()
        self.slots: dict[object, ProgramSlot] = {}  # the least recently used comes first

    def program_of(self, sections: RawSections) -> Program:
        with self.lock:
            slot = self.slots.pop(sections.signature, None) or self.make_slot(sections)
            self.slots[sections.signature] = slot
        with slot.lock:  # a thread waits for another that decodes the same program
            if slot.program is None:
                slot.program = Program(sections, self.workers)
                return slot.program
            program = slot.program
        if not program.made(sections):
            program = slot.program = Program(sections, self.workers)
        return program

    def make_slot(self, sections: RawSections) -> ProgramSlot:
        functions = sum(slot.functions for slot in self.slots.values())
        while len(self.slots) >= MAX_REMEMBERED_PROGRAMS or functions > MAX_REMEMBERED_FUNCTIONS:
            functions -= self.slots.pop(next(iter(self.slots))).functions
        return ProgramSlot(len(sections.records) // sections.layout.record_size)


class ProgramSlot:
    def __init__(self, functions: int) -> None:
        self.functions = functions
        self.lock = _thread.allocate_lock()
        self.program: Program | None = None


class ProfileReader:
    """For one thread. What `read` returns does not refer to the file's bytes, and lasts until the next call."""

    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.arena = Arena()
        self.namer = TargetNamer(self.arena)
        self.counts: list[Counts] = []

    def read(self, data: memoryview) -> Contents:
        magic = bytes(data[:WORD])
        if magic in RAW_MAGICS:
            return self.read_raw(data)
        if magic == INDEXED_MAGIC:
            return read_indexed(data, self.empty_counts(0))
        if magic in MEMORY_MAGICS:
            raise FormatError(MEMORY_REFUSAL)
        if SAMPLE_MAGIC in bytes(data[: WORD + 2]) or magic.startswith(GCC_SAMPLE_MAGIC + b"*"):
            raise FormatError(SAMPLE_REFUSAL)
        return self.read_text(data) if data else Contents(TEXT)  # a program that was killed leaves an empty file

    def empty_counts(self, number: int) -> Counts:
        if number == len(self.counts):
            self.counts.append(Counts(self.arena))
        self.counts[number].reset()
        return self.counts[number]

    def read_raw(self, data: memoryview) -> Contents:
        contents, cursor = Contents(RAW), Cursor(data)
        first_calls = []
        while cursor.at < len(data):
            sections = RawSections(cursor)
            if contents.parts and (sections.version_word ^ contents.flags) & VARIANT_MASK_IR_PROF:
                raise FormatError("the file holds both IR and front-end profiles, which cannot be merged")
            contents.take_version_word(sections.version_word)
            program = self.programs.program_of(sections)
            counts = self.empty_counts(len(contents.parts))
            cursor.at += program.read_run(sections, data[cursor.at :], counts)
            self.namer.name_targets(sections, counts)
            first_calls += program.first_calls(sections)
            contents.parts.append((program.functions, counts))
            contents.binary_ids += sections.binary_ids
            while cursor.at < len(data) and data[cursor.at] == 0:
                cursor.at += 1
        if first_calls:
            contents.traces, contents.traces_seen = [Trace([name for _, name in sorted(first_calls)])], 1
        return contents

    def read_text(self, data: memoryview) -> Contents:
        import webencodings

        from ferrule.formats.profile.text import read_text_profile

        try:
            decoded = webencodings.decode(bytes(data), webencodings.UTF8, errors="surrogateescape")[0]
        except UnicodeError as error:
            raise FormatError(str(error)) from error
        if "\0" in decoded:
            raise FormatError("not a raw, indexed or text profile")
        decoded = decoded.replace("\r\n", "\n").replace("\r", "\n")
        try:
            return read_text_profile(decoded.encode(errors="surrogateescape"), self.empty_counts(0))
        except FormatError as error:
            raise FormatError(refusal_of_text(decoded) or error.cause) from error


def refusal_of_text(text: str) -> str | None:
    """Recognise the text forms of other kinds of profile."""
    import re

    if re.match(r"(\s*#.*\n)*\s*[^\s#].*:\d+:\d+\s*(\n|$)", text):
        return SAMPLE_REFUSAL
    return MEMORY_REFUSAL if re.search(r"^HeapProfileRecords:", text, re.MULTILINE) else None
