"""xxhash's and OpenSSL's hashes, for compiled code that does not hold the GIL.

Their Python modules need the GIL for each call, so threads that hash many short pieces would mostly wait for each
other. These classes call the C functions behind those modules, or the modules themselves where a build hides them.
"""

from __future__ import annotations

import os
import sys

import cython
import xxhash
from cython.cimports.ferrule.core.foreign import (
    SHA256_CTX,
    SHA256_Final,
    SHA256_Init,
    SHA256_Update,
    XXH3_128bits,
)
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.posix.dlfcn import RTLD_LAZY, dlopen, dlsym

from ferrule.core.buffer import Buffer
from ferrule.core.digest import Digest
from ferrule.core.span import Span, to_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

CHECKSUM_MASK = (1 << 63) - 1


def address_in(module: ModuleSpec | None, name: bytes) -> int:
    """Return the address of a function of an extension module or of a library that it uses, or 0."""
    path: bytes = os.fsencode(module.origin if module and module.origin and module.has_location else "")
    library = dlopen(path, RTLD_LAZY)
    return cython.cast(int64_t, dlsym(library, name)) if library else 0


def find_module(name: str) -> ModuleSpec | None:
    for finder in sys.meta_path:
        if spec := finder.find_spec(name, None):
            return spec
    return None


def checksum_of(data: bytes | memoryview) -> int:
    """`Xxh3.checksum`, for plain Python."""
    return xxhash.xxh3_128_intdigest(data) & CHECKSUM_MASK


@cython.cclass
class Hash:
    """Threads may share one."""

    size: int64_t

    def of(self, data: bytes) -> bytes:
        raise NotImplementedError

    @cython.cfunc
    @cython.nogil
    def store(self, data: Span, result: cython.p_uchar) -> None:
        with cython.gil:
            self.store_from_python(data, result)

    @cython.cfunc
    def store_from_python(self, data: Span, result: cython.p_uchar) -> None:
        digest: bytes = self.of(to_bytes(data))
        memcpy(result, cython.cast(cython.p_const_uchar, digest), self.size)

    @cython.cfunc
    @cython.nogil
    def put(self, data: Span, out: Buffer, at: int64_t) -> None:
        self.store(data, out.data + out.checked_range(at, self.size))


@cython.cclass
class Xxh3(Hash):
    """The 128-bit kind, with its low byte first."""

    function: int64_t

    def __init__(self) -> None:
        self.size = cython.sizeof(Digest)
        module = xxhash._xxhash.__spec__  # type: ignore[attr-defined]
        self.function = address_in(module, b"XXH3_128bits_dispatch") or address_in(module, b"XXH3_128bits")

    def of(self, data: bytes) -> bytes:
        return xxhash.xxh3_128_intdigest(data).to_bytes(self.size, "little")

    @cython.cfunc
    @cython.nogil
    def store(self, data: Span, result: cython.p_uchar) -> None:
        if not self.function:
            Hash.store(self, data, result)
            return
        digest = cython.cast(XXH3_128bits, self.function)(data.data, data.size)
        memcpy(result, cython.address(digest), self.size)

    @cython.cfunc
    @cython.nogil
    def checksum(self, data: Span) -> int64_t:
        digest = Digest(0, 0)
        self.store(data, cython.cast(cython.p_uchar, cython.address(digest)))
        return digest.low & CHECKSUM_MASK


@cython.cclass
class Sha256(Hash):
    start: int64_t
    update: int64_t
    finish: int64_t

    def __init__(self) -> None:
        module = find_module("_hashlib")  # importing it would also set up all of OpenSSL, which takes as long again
        self.size = 32
        self.start = address_in(module, b"SHA256_Init")
        self.update = address_in(module, b"SHA256_Update")
        self.finish = address_in(module, b"SHA256_Final")

    def of(self, data: bytes) -> bytes:
        from hashlib import sha256

        return sha256(data).digest()

    @cython.cfunc
    @cython.nogil
    def store(self, data: Span, result: cython.p_uchar) -> None:
        if not (self.start and self.update and self.finish):
            Hash.store(self, data, result)
            return
        context = cython.declare(SHA256_CTX)
        cython.cast(SHA256_Init, self.start)(cython.address(context))
        cython.cast(SHA256_Update, self.update)(cython.address(context), data.data, data.size)
        cython.cast(SHA256_Final, self.finish)(result, cython.address(context))
