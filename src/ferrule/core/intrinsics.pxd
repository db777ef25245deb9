# What GCC and clang offer and Python has no name for.
cdef extern from * nogil:
    ctypedef unsigned long long uint128_t "unsigned __int128"
    void prefetch "__builtin_prefetch"(const void* address)
    bint unlikely(bint condition)
    void unreachable "__builtin_unreachable"()
    int ATOMIC_RELAXED "__ATOMIC_RELAXED"
    int atomic_exchange "__atomic_exchange_n"(int* address, int value, int order)
    int atomic_load "__atomic_load_n"(int* address, int order)
