from typing import TypeAlias

from cython import p_void

uint128_t: TypeAlias = int

def prefetch(address: p_void) -> None: ...
def unlikely(condition: bool) -> bool: ...
