"""Which entries of ThinLTO's cache a link got last time. If it would ask libLTO the same again, it can skip loading it.

A receipt is a hidden file in the cache, named after the paths of the link's modules, so each program has one. Its first
line is a hash of all that libLTO was given, and each further line is the name of a module's entry.
"""

from __future__ import annotations

import os

import xxhash

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import InputFiles, Source
from ferrule.ir.lto.cache import RECEIPT_PREFIX


class Receipt:
    def __init__(self, folder: str, library: str, job: dict[str, object], modules: list[Source]) -> None:
        status = os.stat(library)
        request = xxhash.xxh3_128(repr((library, status.st_ino, status.st_size, status.st_mtime_ns, job)).encode())
        for module in modules:
            request.update(xxhash.xxh3_128_digest(module.data))
        program = xxhash.xxh3_128_hexdigest(repr((os.getcwd(), job["names"])).encode())
        self.folder, self.count = folder, len(modules)
        self.path = os.path.join(folder, RECEIPT_PREFIX + program)
        self.request = request.hexdigest()

    def entries(self) -> list[Source]:
        """Return each module's object, or nothing if the request was another or any has been pruned since."""
        files = InputFiles()
        try:
            request, *names = os.fsdecode(bytes(files.open(self.path).data)).split("\n")
            if request == self.request and len(names) == self.count:
                return [files.open(os.path.join(self.folder, name)) for name in names]
        except (FerruleError, ValueError):
            pass
        return []

    def save(self, entries: list[str], work_folder: str) -> None:
        """libLTO caches nothing for a module without a hash, whose entry is then empty."""
        if all(entries):
            with open(temporary := os.path.join(work_folder, "receipt"), "wb") as file:
                file.write(os.fsencode("\n".join([self.request, *map(os.path.basename, entries)])))
            os.replace(temporary, self.path)
