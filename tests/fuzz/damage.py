"""Damaging inputs at random, and running each in a process of its own, with limits on its memory and time."""

import os
import pickle
import random
import resource
import signal

from tests.fuzz.running import Fault
from tests.fuzz.seeds import content_of

MEMORY = 2 << 30  # of address space
SECONDS = 10  # of processor time
WALL_SECONDS = 60  # for a process that waits; more, since others may be using the machine
FILE_SIZE = 1 << 30
EDGES = (
    0,
    1,
    2,
    0x7F,
    0x80,
    0xFF,
    0x100,
    0x7FFF,
    0xFFFF,
    0x10_0000,
    0x7FFF_FFFF,
    0x8000_0000,
    0xFFFF_FFFF,
    (1 << 64) - 1,
)


def damaged(data, chance):
    if chance.random() < 0.2:
        return data[: chance.randrange(len(data))]
    changed = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4, 16])):
        at, size = chance.randrange(len(changed)), chance.choice([1, 2, 4, 4, 8])
        match chance.randrange(6):
            case 0:
                changed[at] ^= 1 << chance.randrange(8)
            case 1:
                changed[at] = (changed[at] + chance.randint(-8, 8)) % 256
            case 2:
                changed[at : at + size] = data[(source := chance.randrange(len(data))) : source + size]
            case 3:
                changed[at:at] = data[(source := chance.randrange(len(data))) : source + 4 * size]
            case _:
                at -= at % min(size, 4)
                changed[at : at + size] = (chance.choice(EDGES) % 256**size).to_bytes(size, "little")
    return bytes(changed)


def limit_this_process(*, limits_memory):
    if limits_memory:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_SIZE, FILE_SIZE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def fault_in_child(sandbox, case, data):
    with sandbox.holding(case, data):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                limit_this_process(limits_memory=True)
                resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS + 1))
                signal.alarm(WALL_SECONDS)
                os.write(writer, pickle.dumps(sandbox.fault_of(case)))
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            answer = pipe.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -status in (signal.SIGALRM, signal.SIGXCPU):
        return Fault(f"hang in {case.call[0]}", "")
    return pickle.loads(answer) if answer else Fault(f"crash in {case.call[0]}", f"exit status {status}")


def damage(sandbox, cases, numbers):
    """Yield each fault, with its case and input. An input depends only on the cases and its number."""
    formats = sorted(name for name in cases if name != "store-joiners")  # which checksums shield from damage
    for number in numbers:
        chance = random.Random(number)
        case = chance.choice(cases[formats[number % len(formats)]])
        data = damaged(content_of(case), chance)
        if fault := fault_in_child(sandbox, case, data):
            yield fault, case, data
