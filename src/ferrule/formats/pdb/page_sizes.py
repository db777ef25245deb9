"""A PDB has at most 2^20 pages. Older debuggers read only the smallest size of page."""

from ferrule.core.errors import FerruleError

MAX_PAGES = 1 << 20
PAGE_SIZES = (4096, 8192, 16384, 32768)


class PagesTooSmallError(FerruleError):
    pass
