# The calls that `small_files` makes. Cython has no declarations for the last two.
from posix.fcntl cimport AT_SYMLINK_NOFOLLOW, O_CLOEXEC, O_CREAT, O_EXCL, O_NONBLOCK, O_RDONLY, O_WRONLY, openat
from posix.stat cimport fchmod, fstat, fstatat, futimens, struct_stat
from posix.time cimport timespec
from posix.unistd cimport close, read, write

cdef extern from "<stdio.h>" nogil:
    int renameat(int old_folder, const char* old, int new_folder, const char* new)

cdef extern from "<unistd.h>" nogil:
    int unlinkat(int folder, const char* name, int flags)
