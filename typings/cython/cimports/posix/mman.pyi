from cython import p_void

MADV_DONTNEED: int
MAP_ANON: int
MAP_FAILED: p_void
MAP_FIXED: int
MAP_PRIVATE: int
PROT_READ: int
PROT_WRITE: int

def madvise(address: p_void, size: int, advice: int) -> int: ...
def mmap(address: p_void, size: int, protection: int, flags: int, descriptor: int, offset: int) -> p_void: ...
def munmap(address: p_void, size: int) -> int: ...
