"""Reading text stubs through a cache, since parsing libSystem's takes longer than a whole small link.

An entry is named by a hash of the stub's content, the target and ferrule's version, and ends with a hash of itself.
The cache is disposable: an entry that cannot be read is made again, and one that cannot be written is done without.
"""

from __future__ import annotations

import marshal
import os

import xxhash

from ferrule import __version__
from ferrule.core.errors import FerruleError
from ferrule.core.outputs import Outputs
from ferrule.formats.macho.dylib import Interface

CHECK_SIZE = 16
ENTRY_VERSION = 3


def cache_folder() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ferrule", "tbd")


def read_cached_stub(data: memoryview, architecture: str, platform: int) -> list[Interface]:
    name = f"{xxhash.xxh3_128_hexdigest(data)}-{architecture}-{platform}-{__version__}-{ENTRY_VERSION}"
    path = os.path.join(cache_folder(), name)
    if interfaces := read_entry(path):
        return interfaces
    from ferrule.formats.macho.tbd import read_stub

    interfaces = read_stub(bytes(data), architecture, platform)
    entry = marshal.dumps([vars(interface) for interface in interfaces])
    try:
        os.makedirs(cache_folder(), exist_ok=True)
        with Outputs() as outputs:
            outputs.write(path, entry + xxhash.xxh3_128_digest(entry))
            outputs.commit()
    except (OSError, FerruleError):
        pass
    return interfaces


def read_entry(path: str) -> list[Interface]:
    try:
        with open(path, "rb", buffering=0) as file:
            entry = memoryview(file.readall())
    except OSError:
        return []
    if xxhash.xxh3_128_digest(entry[:-CHECK_SIZE]) != entry[-CHECK_SIZE:]:
        return []
    interfaces = []
    for saved in marshal.loads(entry):
        interfaces.append(Interface())
        vars(interfaces[-1]).update(saved)
    return interfaces
