"""The sections of a raw profile, which is a copy of an instrumented program's memory.

It has the program's byte order and pointer size, and the magic number tells both. A header of 64-bit words gives the
sizes of what follows: binary ids, records, counters, MC/DC bitmaps, GPU uniform counters, names, vtable records and
vtable names. Value data comes last, and has no size in the header. Another profile may follow it, after zeros.
"""

from __future__ import annotations

from ferrule.formats.profile.constants import (
    VARIANT_MASK_BYTE_COVERAGE,
    VARIANT_MASK_DBG_CORRELATE,
    VARIANT_MASK_TEMPORAL_PROF,
    VERSION_MASK,
    WORD,
)
from ferrule.formats.profile.contents import Cursor
from ferrule.formats.profile.raw_layout import RawLayout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.formats.profile.contents import ByteOrder

RAW_MAGICS: dict[bytes, tuple[ByteOrder, int]] = {
    b"\x81rforpl\xff": ("little", 8),
    b"\x81Rforpl\xff": ("little", 4),
    b"\xfflprofr\x81": ("big", 8),
    b"\xfflprofR\x81": ("big", 4),
}
RAW_VERSIONS = range(8, 12)

# The words after the magic number and the version, each with the version that added it.
HEADER_FIELDS = {
    "BinaryIdsSize": 8,
    "NumData": 8,
    "PaddingBytesBeforeCounters": 8,
    "NumCounters": 8,
    "PaddingBytesAfterCounters": 8,
    "NumBitmapBytes": 9,
    "PaddingBytesAfterBitmapBytes": 9,
    "NumUniformCounters": 11,
    "PaddingBytesAfterUniformCounters": 11,
    "UniformCountersDelta": 11,
    "NamesSize": 8,
    "CountersDelta": 8,
    "BitmapDelta": 9,
    "NamesDelta": 8,
    "NumVTables": 10,
    "VNamesSize": 10,
    "ValueKindLast": 8,
}
ABSENT_FIELDS = dict.fromkeys(HEADER_FIELDS, 0)
FIELDS_OF_VERSION = {
    version: [name for name, since in HEADER_FIELDS.items() if version >= since] for version in RAW_VERSIONS
}


class RawSections:
    """Leaves the cursor at the value data."""

    def __init__(self, cursor: Cursor) -> None:
        magic = bytes(cursor.data[cursor.at : cursor.at + WORD])
        if magic not in RAW_MAGICS or cursor.at % WORD:
            raise cursor.error("what follows the end of the profile is not another profile")
        cursor.order, pointer_size = RAW_MAGICS[magic]
        _, self.version_word = cursor.words(2, "the header")
        fields = read_fields(cursor, self.version_word)
        layout = self.layout = RawLayout(self.version_word & VERSION_MASK, pointer_size, cursor.order == "big")
        layout.counter_size = 1 if self.version_word & VARIANT_MASK_BYTE_COVERAGE else WORD
        layout.timestamp_size = WORD if self.version_word & VARIANT_MASK_TEMPORAL_PROF else 0

        self.binary_ids = cursor.binary_ids(fields["BinaryIdsSize"])
        self.records = cursor.take(fields["NumData"] * layout.record_size, "the function records")
        cursor.take(fields["PaddingBytesBeforeCounters"], "padding")
        self.counters = cursor.take(fields["NumCounters"] * layout.counter_size, "the counters")
        cursor.take(fields["PaddingBytesAfterCounters"], "padding")
        self.bitmaps = cursor.take(fields["NumBitmapBytes"], "the bitmaps")
        cursor.take(fields["PaddingBytesAfterBitmapBytes"], "padding")
        cursor.take(fields["NumUniformCounters"] * WORD, "the uniform counters")
        cursor.take(fields["PaddingBytesAfterUniformCounters"], "padding")
        self.names = cursor.take_padded(fields["NamesSize"], "the names")
        self.vtables = cursor.take(fields["NumVTables"] * layout.vtable_size, "the vtables")
        self.vtable_names = cursor.take_padded(fields["VNamesSize"], "the vtable names")

        self.counters_delta = fields["CountersDelta"]
        self.bitmap_delta = fields["BitmapDelta"] if self.bitmaps else 0  # or else it holds an address
        sizes = map(len, (self.records, self.counters, self.bitmaps, self.names, self.vtable_names))
        # Equal for all runs of one program, and rarely for two programs.
        self.signature = (magic, self.version_word, self.counters_delta, self.bitmap_delta, *sizes, *self.binary_ids)


def read_fields(cursor: Cursor, version_word: int) -> dict[str, int]:
    version = version_word & VERSION_MASK
    if version not in RAW_VERSIONS:
        known = f"{RAW_VERSIONS[0]} to {RAW_VERSIONS[-1]}, from LLVM 14 to 23"
        raise cursor.error(f"raw profile version {version} is not supported; ferrule reads {known}")
    present = FIELDS_OF_VERSION[version]
    fields = ABSENT_FIELDS | dict(zip(present, cursor.words(len(present), "the header"), strict=True))
    if version_word & VARIANT_MASK_DBG_CORRELATE or (fields["NumCounters"] and not fields["NumData"]):
        raise cursor.error(
            "the profile has counters only, and must be correlated with its binary; "
            "convert it with llvm-profdata merge --debug-info or --binary-file"
        )
    return fields
