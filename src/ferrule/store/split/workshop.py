"""One thread's memory for taking objects apart and putting them together."""

import cython
from cython.cimports.libc.stdint import int64_t

from ferrule.core.arena import Arena
from ferrule.core.buffer import Buffer
from ferrule.core.span import borrow, equal
from ferrule.formats.coff.identify import OBJECT, identify
from ferrule.formats.elf.object import E_TYPE, ELF_MAGIC, ET_REL
from ferrule.formats.macho.constants import MH_MAGIC, MH_MAGIC_64, MH_OBJECT
from ferrule.formats.macho.object import FILETYPE
from ferrule.store.blocks import Blocks
from ferrule.store.groups import GroupCoder
from ferrule.store.parts import Parts, refill
from ferrule.store.sharing import Sharer
from ferrule.store.split.coff import CoffCoder
from ferrule.store.split.image import ImageCoder
from ferrule.store.split.plans import WITHOUT_DEBUG_INFO, plan_elf, plan_macho

COFF = "coff"
ELF = "elf"
MACHO = "macho"


def object_format(data: bytes) -> str | None:
    if data.startswith(ELF_MAGIC):
        return ELF if int.from_bytes(data[E_TYPE : E_TYPE + 2], "little") == ET_REL else None
    if int.from_bytes(data[:4], "little") in (MH_MAGIC, MH_MAGIC_64):
        return MACHO if int.from_bytes(data[FILETYPE : FILETYPE + 4], "little") == MH_OBJECT else None
    return COFF if identify(memoryview(data)) == OBJECT and any(data[:4]) else None


@cython.final
@cython.cclass
class Workshop:
    file: Buffer
    parts: Parts
    sharer: Sharer
    coff: CoffCoder
    image: ImageCoder
    groups: GroupCoder

    def __init__(self) -> None:
        arena = Arena()
        self.file = Buffer(arena)
        self.parts = Parts(arena)
        self.sharer = Sharer(self.parts)
        self.coff = CoffCoder(self.parts, self.file)
        self.image = ImageCoder(self.parts, self.file)
        self.groups = GroupCoder(arena)

    def split(self, kind: str, data: bytes, depth: int) -> None:
        """Fill `parts`. A file that is not what it seems raises an error."""
        source = borrow(memoryview(data))
        with cython.nogil:
            refill(self.file, source.size)
            self.file.put(0, source)
        self.parts.start_splitting()
        if kind == COFF:
            self.coff.split(depth > WITHOUT_DEBUG_INFO)
        else:
            (plan_elf if kind == ELF else plan_macho)(self.image, depth)
            self.image.split()

    def list_blocks(self, streams: dict[str, bytes]) -> None:
        self.parts.start_joining(streams)
        self.sharer.read_list()

    def join(self, kind: str, size: int64_t, blocks: Blocks) -> memoryview:
        """After `list_blocks`, and with those blocks loaded, return the object. It lasts until the next call."""
        self.sharer.gather(blocks, size)
        with cython.nogil:
            refill(self.file, size)
            self.file.fill(0, size, 0)
        (self.coff if kind == COFF else self.image).join()
        return self.file.view()

    def holds(self, data: bytes) -> bool:
        return equal(self.file.span(), borrow(memoryview(data)))
