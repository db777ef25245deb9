"""The headers of a PE image.

    DOS header and stub  a program that only says it cannot run; its last field points to the signature
    "PE\\0\\0"
    file header          as in an object
    optional header      how to load the image; it ends with 16 data directories, which locate the loader's tables
    section headers

Sections lie at multiples of the file alignment on disk, and of the section alignment in memory. An address within
the loaded image, counted from its start, is a relative virtual address: an RVA.
"""

from __future__ import annotations

import struct

from ferrule.core.errors import FormatError
from ferrule.formats.coff.constants import IMAGE_SCN_CNT_CODE, IMAGE_SCN_CNT_INITIALIZED_DATA

IMAGE_FILE_RELOCS_STRIPPED = 0x1
IMAGE_FILE_EXECUTABLE_IMAGE = 0x2
IMAGE_FILE_LARGE_ADDRESS_AWARE = 0x20
IMAGE_FILE_32BIT_MACHINE = 0x100
IMAGE_FILE_REMOVABLE_RUN_FROM_SWAP = 0x400
IMAGE_FILE_NET_RUN_FROM_SWAP = 0x800
IMAGE_FILE_DLL = 0x2000
IMAGE_FILE_UP_SYSTEM_ONLY = 0x4000

IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA = 0x20
IMAGE_DLLCHARACTERISTICS_DYNAMIC_BASE = 0x40
IMAGE_DLLCHARACTERISTICS_FORCE_INTEGRITY = 0x80
IMAGE_DLLCHARACTERISTICS_NX_COMPAT = 0x100
IMAGE_DLLCHARACTERISTICS_NO_ISOLATION = 0x200
IMAGE_DLLCHARACTERISTICS_NO_SEH = 0x400
IMAGE_DLLCHARACTERISTICS_NO_BIND = 0x800
IMAGE_DLLCHARACTERISTICS_APPCONTAINER = 0x1000
IMAGE_DLLCHARACTERISTICS_WDM_DRIVER = 0x2000
IMAGE_DLLCHARACTERISTICS_GUARD_CF = 0x4000
IMAGE_DLLCHARACTERISTICS_TERMINAL_SERVER_AWARE = 0x8000

IMAGE_SUBSYSTEM_UNKNOWN = 0
IMAGE_SUBSYSTEM_WINDOWS_GUI = 2
IMAGE_SUBSYSTEM_WINDOWS_CUI = 3
SUBSYSTEMS = {
    "default": IMAGE_SUBSYSTEM_UNKNOWN,
    "native": 1,
    "windows": IMAGE_SUBSYSTEM_WINDOWS_GUI,
    "console": IMAGE_SUBSYSTEM_WINDOWS_CUI,
    "posix": 7,
    "efi_application": 10,
    "efi_boot_service_driver": 11,
    "efi_runtime_driver": 12,
    "efi_rom": 13,
    "xbox": 14,
    "boot_application": 16,
}

IMAGE_DIRECTORY_ENTRY_EXPORT = 0
IMAGE_DIRECTORY_ENTRY_IMPORT = 1
IMAGE_DIRECTORY_ENTRY_RESOURCE = 2
IMAGE_DIRECTORY_ENTRY_EXCEPTION = 3
IMAGE_DIRECTORY_ENTRY_BASERELOC = 5
IMAGE_DIRECTORY_ENTRY_DEBUG = 6
IMAGE_DIRECTORY_ENTRY_TLS = 9
IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG = 10
IMAGE_DIRECTORY_ENTRY_IAT = 12
IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT = 13
IMAGE_NUMBEROF_DIRECTORY_ENTRIES = 16

PAGE_SIZE = 4096
MAX_SECTIONS = 0xFFFF
OPTIONAL_MAGICS = {4: 0x10B, 8: 0x20B}  # PE32 and PE32+, by the size of a pointer
LINKER_VERSION = (14, 0)  # some tools refuse an image from a linker that looks older than Visual Studio 2015's
SIGNATURE = b"PE\0\0"

DOS_HEADER = struct.Struct("<2sHHHH14xH34xI")
DOS_PARAGRAPH = 16
# push cs; pop ds; mov dx, message; mov ah, 9; int 21h; mov ax, 4C01h; int 21h
DOS_PROGRAM = bytes.fromhex("0e1fba0e00b409cd21b8014ccd21") + b"This program cannot be run in DOS mode.$\0\0"
DOS_STUB_SIZE = DOS_HEADER.size + len(DOS_PROGRAM)
DOS_MAGIC = b"MZ"
DOS_STUB = (
    DOS_HEADER.pack(DOS_MAGIC, DOS_STUB_SIZE, 1, 0, DOS_HEADER.size // DOS_PARAGRAPH, DOS_HEADER.size, DOS_STUB_SIZE)
    + DOS_PROGRAM
)
SIGNATURE_OFFSET = struct.Struct("<I")  # the DOS header's last field
SIGNATURE_ALIGNMENT = 8
FILE_HEADER = struct.Struct("<HHIIIHH")
# PE32 has a BaseOfData field, which no loader reads, where PE32+ has the first half of ImageBase.
OPTIONAL_HEADERS = {
    4: struct.Struct("<HBBIIIII4xIIIHHHHHHIIIIHHIIIIII"),
    8: struct.Struct("<HBBIIIIIQIIHHHHHHIIIIHHQQQQII"),
}
DATA_DIRECTORY = struct.Struct("<II")
SECTION_HEADER = struct.Struct("<8sIIIIIIHHI")

TLS_DIRECTORY_POINTERS = 4  # they are followed by the size of the zeros, and the characteristics
TLS_DIRECTORY_TAIL = 8


class ImageSection:
    def __init__(self, name: bytes, characteristics: int) -> None:
        self.name = name
        self.characteristics = characteristics
        self.rva = 0
        self.virtual_size = 0
        self.file_offset = 0
        self.raw_size = 0
        self.name_offset = 0  # in the string table, if the name is there

    def header(self) -> bytes:
        name = b"/%d" % self.name_offset if self.name_offset else self.name
        offset = self.file_offset if self.raw_size else 0
        places = self.virtual_size, self.rva, self.raw_size, offset
        return SECTION_HEADER.pack(name, *places, 0, 0, 0, 0, self.characteristics)


class ImageHeaders:
    machine: int
    pointer_size: int
    characteristics: int
    dll_characteristics: int
    image_base: int
    section_alignment: int
    file_alignment: int
    os_version: tuple[int, int]
    image_version: tuple[int, int]
    subsystem: int
    subsystem_version: tuple[int, int]
    stack: tuple[int, int]  # reserve and commit
    heap: tuple[int, int]
    size_of_image: int
    size_of_headers: int
    time_stamp = 0
    checksum = 0
    entry_point = 0
    symbol_table_offset = 0
    symbol_count = 0

    def __init__(self, sections: list[ImageSection], dos_stub: bytes) -> None:
        self.sections = sections
        self.dos_stub = dos_stub
        self.directories = [(0, 0)] * IMAGE_NUMBEROF_DIRECTORY_ENTRIES

    def pack(self) -> bytes:
        symbols, size = (self.symbol_table_offset, self.symbol_count), optional_header_size(self.pointer_size)
        file_header = FILE_HEADER.pack(
            self.machine, len(self.sections), self.time_stamp, *symbols, size, self.characteristics
        )
        directories = (DATA_DIRECTORY.pack(*directory) for directory in self.directories)
        sections = (section.header() for section in self.sections)
        return b"".join([self.dos_stub, SIGNATURE, file_header, self.optional_header(), *directories, *sections])

    def optional_header(self) -> bytes:
        code = [section for section in self.sections if section.characteristics & IMAGE_SCN_CNT_CODE]
        data = [section for section in self.sections if section.characteristics & IMAGE_SCN_CNT_INITIALIZED_DATA]
        return OPTIONAL_HEADERS[self.pointer_size].pack(
            OPTIONAL_MAGICS[self.pointer_size],
            *LINKER_VERSION,
            sum(section.raw_size for section in code),
            sum(section.raw_size for section in data),
            0,  # SizeOfUninitializedData, which the loader takes from the sections
            self.entry_point,
            code[0].rva if code else 0,
            self.image_base,
            self.section_alignment,
            self.file_alignment,
            *self.os_version,
            *self.image_version,
            *self.subsystem_version,
            0,  # Win32VersionValue
            self.size_of_image,
            self.size_of_headers,
            self.checksum,
            self.subsystem,
            self.dll_characteristics,
            *self.stack,
            *self.heap,
            0,  # LoaderFlags
            len(self.directories),
        )


def optional_header_size(pointer_size: int) -> int:
    return OPTIONAL_HEADERS[pointer_size].size + IMAGE_NUMBEROF_DIRECTORY_ENTRIES * DATA_DIRECTORY.size


def as_dos_stub(program: bytes) -> bytes:
    """Make a DOS program point to a signature after it."""
    if len(program) < DOS_HEADER.size or not program.startswith(DOS_MAGIC):
        raise FormatError(f"not a DOS program, which has a header of {DOS_HEADER.size} bytes that starts with MZ")
    stub = bytearray(program + bytes(-len(program) % SIGNATURE_ALIGNMENT))
    SIGNATURE_OFFSET.pack_into(stub, DOS_HEADER.size - SIGNATURE_OFFSET.size, len(stub))
    return bytes(stub)


def headers_size(section_count: int, pointer_size: int, dos_stub: bytes) -> int:
    fixed = len(dos_stub) + len(SIGNATURE) + FILE_HEADER.size + optional_header_size(pointer_size)
    return fixed + section_count * SECTION_HEADER.size


def checksum_of(parts: list[bytes | memoryview]) -> int:
    """The sum of a file's 16-bit words with the carries added back in, plus its size.

    Adding carries back is taking the remainder by 0xFFFF, and 0x10000 leaves 1, so the whole can be one number.
    """
    data = b"".join(parts)
    return (int.from_bytes(data, "little") % 0xFFFF or 0xFFFF) + len(data) & 0xFFFF_FFFF
