CLOCK_MONOTONIC: int

class timespec:
    tv_sec: int
    tv_nsec: int

def clock_gettime(clock: int, time: object) -> int: ...
