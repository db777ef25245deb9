# The C functions of other libraries that ferrule calls, where Cython has no declaration of its own.
cdef extern from "Python.h" nogil:
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(void* state)

ctypedef struct XXH128_hash_t:
    unsigned long long low64
    unsigned long long high64

ctypedef struct SHA256_CTX:  # OpenSSL's takes 112 bytes
    unsigned long long room[32]

ctypedef XXH128_hash_t (*XXH3_128bits)(const void* data, size_t size) noexcept nogil
ctypedef int (*SHA256_Init)(SHA256_CTX* context) noexcept nogil
ctypedef int (*SHA256_Update)(SHA256_CTX* context, const void* data, size_t size) noexcept nogil
ctypedef int (*SHA256_Final)(unsigned char* digest, SHA256_CTX* context) noexcept nogil
