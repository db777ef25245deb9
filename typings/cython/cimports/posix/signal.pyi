from cython import p_void, pointer

SA_SIGINFO: int

class siginfo_t:
    si_addr: p_void

class sigaction_t:
    sa_flags: int
    sa_sigaction: object

def sigaction(signal: int, action: pointer[sigaction_t], previous: pointer[sigaction_t]) -> int: ...
