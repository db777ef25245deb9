# What GCC and clang offer and Python has no name for.
cdef extern from * nogil:
    ctypedef unsigned long long uint128_t "unsigned __int128"
    void prefetch "__builtin_prefetch"(const void* address)
    bint unlikely(bint condition)
