"""Giving up the GIL and taking it back, without going to sleep in between.

A thread that finds the GIL taken sleeps, and waking it takes longer than the few lines of Python that the other thread
runs between two compiled loops. So the build makes every `with cython.nogil` call these functions, which first wait a
moment for the GIL to come free.

The flag is only a hint, since Python's own calls take and release the GIL without touching it. When it is wrong, a
thread waits that moment in vain, or sleeps as it would have. Nothing imports this module, so it may use only C names.
"""

import cython
from cython.cimports.ferrule.core.foreign import PyEval_RestoreThread, PyEval_SaveThread
from cython.cimports.ferrule.core.intrinsics import ATOMIC_RELAXED, atomic_exchange, atomic_load

from ferrule.core.clock import microseconds

LONGEST_WAIT = 100  # microseconds

is_taken = cython.declare(cython.int)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def ferrule_release_gil() -> cython.p_void:
    state = PyEval_SaveThread()
    atomic_exchange(cython.address(is_taken), 0, ATOMIC_RELAXED)
    return state


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def ferrule_acquire_gil(state: cython.p_void) -> None:
    flag = cython.address(is_taken)
    if atomic_exchange(flag, 1, ATOMIC_RELAXED):
        deadline = microseconds() + LONGEST_WAIT
        while atomic_load(flag, ATOMIC_RELAXED) or atomic_exchange(flag, 1, ATOMIC_RELAXED):
            if microseconds() > deadline:
                break
    PyEval_RestoreThread(state)
