SIGBUS: int
