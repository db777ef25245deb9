"""The numbers of the source files that entries name, which differ from object to object.

An entry's line nearly gives its file away: a template's instances, and the copies of an inlined call, all have the same
two. So a file is guessed to be the one that came with this line the last time, after the same file if that has
happened.
"""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.columns import Column32, clear
from ferrule.core.numbers import MAX_U16
from ferrule.store.parts import Parts, Stream

AS_GUESSED = 0  # or the same file again, if there is no guess
AS_WITH_THIS_LINE = 1
NEW_FILE = 2  # one more than the highest so far
OTHER_FILE = 3

# The codes of format 1, which has no guesses.
V1_SAME_FILE = 0
V1_NEW_FILE = 1
V1_OTHER_FILE = 2

SLOTS = 8192
SPREAD = 1237  # keeps the lines of neighbouring files apart
FILE_BITS = 16


@cython.final
@cython.cclass
class SourceFiles:
    parts: Parts
    codes: Stream
    v1_codes: Stream
    noted: Column32  # pairs of a file and the row of the next line, which has not been seen yet
    guesses: Column32  # by line and last file: the line, above a file
    by_line: Column32
    last: int64_t
    highest: int64_t

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self.codes = parts.stream("source files")
        self.v1_codes = parts.stream("files")
        self.noted = Column32(parts.arena)
        self.guesses = Column32(parts.arena)
        self.by_line = Column32(parts.arena)

    @cython.cfunc
    @cython.nogil
    def start(self) -> None:
        clear(self.noted)
        clear(self.guesses)
        clear(self.by_line)
        self.guesses.resize(SLOTS)
        self.by_line.resize(SLOTS)
        self.last = self.highest = 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def note(self, file: int64_t) -> None:
        self.noted.append(file)
        self.noted.append(self.parts.lines.size)

    @cython.cfunc
    @cython.nogil
    def put_noted(self) -> None:
        for row in range(0, self.noted.size, 2):
            file, line = self.noted.get(row), self.parts.lines.peek(self.noted.get(row + 1)) & MAX_U16
            if file == self.guess(line):
                self.codes.put(AS_GUESSED)
            elif file == self.highest + 1:
                self.codes.put(NEW_FILE)
            else:
                self.codes.put(AS_WITH_THIS_LINE if file == self.by_line.get(line & (SLOTS - 1)) else OTHER_FILE + file)
            self.learn(line, file)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def take(self) -> int64_t:
        if self.v1_codes.data.size:
            return self.take_v1()
        code, line = self.codes.take(), self.parts.lines.peek(self.parts.next_line) & MAX_U16
        if code == AS_GUESSED:
            self.learn(line, self.guess(line))
        elif code == AS_WITH_THIS_LINE:
            self.learn(line, self.by_line.get(line & (SLOTS - 1)))
        else:
            self.learn(line, self.highest + 1 if code == NEW_FILE else code - OTHER_FILE)
        return self.last

    @cython.cfunc
    @cython.nogil
    def take_v1(self) -> int64_t:
        code = self.v1_codes.take()
        if code != V1_SAME_FILE:
            self.last = self.highest + 1 if code == V1_NEW_FILE else code - V1_OTHER_FILE
            self.highest = max(self.highest, self.last)
        return self.last

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def slot(self, line: int64_t) -> int64_t:
        return (line + SPREAD * (self.last & MAX_U16)) & (SLOTS - 1)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def guess(self, line: int64_t) -> int64_t:
        known = self.guesses.get(self.slot(line))
        return known & MAX_U16 if known >> FILE_BITS == line else self.last

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def learn(self, line: int64_t, file: int64_t) -> None:
        self.guesses.set(self.slot(line), line << FILE_BITS | file & MAX_U16)
        self.by_line.set(line & (SLOTS - 1), file)
        self.last = file
        self.highest = max(self.highest, file)
