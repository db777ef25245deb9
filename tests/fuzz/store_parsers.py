"""Commands that feed a file straight to the store's splitters, or to its joiners."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from ferrule.store.blocks import Blocks
from ferrule.store.reading import FIRST_BLOCK, MISFITS
from ferrule.store.split.plans import EVERYTHING
from ferrule.store.split.workshop import Workshop, object_format

BETWEEN_STREAMS = b"\xf7\x7f\n"
BETWEEN_BUNDLES = b"\xf7\x7f\f"
LARGEST = 1 << 20
workshop = cache(Workshop)  # kept, as a thread keeps its own, so that whatever a failure leaves behind shows


def split(data):
    """Return the object's pool and streams."""
    blocks = Blocks()
    workshop().split(object_format(data), data, EVERYTHING)
    workshop().sharer.share(blocks)
    workshop().sharer.describe(blocks, FIRST_BLOCK)
    return blocks, workshop().parts.written_streams()


def split_and_join(data):
    with suppress(*MISFITS):
        if object_format(data):
            blocks, streams = split(data)
            workshop().list_blocks(streams)
            workshop().join(object_format(data), len(data), blocks)
            group = workshop().groups.encode(blocks, FIRST_BLOCK, len(blocks.starts), None)
            return lambda: workshop().groups.check(blocks, FIRST_BLOCK, len(blocks.starts), group)
    return lambda: None


def unpacked(data):
    """Return what `join` takes: an object's streams and those of its group, with nothing compressed."""
    blocks, streams = split(data)
    group = workshop().groups.encode(blocks, FIRST_BLOCK, len(blocks.starts), None)
    facts = {"kind": object_format(data), "size": len(data), "end": len(blocks.starts), "memory": len(blocks.heap)}
    bundles = {name: str(fact).encode() for name, fact in facts.items()}, group, streams
    return BETWEEN_BUNDLES.join(
        BETWEEN_STREAMS.join(b"%s=%s" % (name.encode(), data) for name, data in bundle.items()) for bundle in bundles
    )


def join(data):
    try:
        facts, group, streams = (
            {
                name.decode("latin-1"): data
                for name, _, data in (s.partition(b"=") for s in bundle.split(BETWEEN_STREAMS))
            }
            for bundle in data.split(BETWEEN_BUNDLES)
        )
        kind, (size, end, memory) = facts["kind"].decode(), (int(facts[n]) % LARGEST for n in ("size", "end", "memory"))
    except (KeyError, ValueError):
        return
    blocks = Blocks()
    with suppress(*MISFITS):
        workshop().groups.decode(blocks, FIRST_BLOCK, end, group, blocks.set_aside(end, memory))
        workshop().list_blocks(streams)
        workshop().join(kind, size, blocks)


def main():
    data = Path(sys.argv[1]).read_bytes()
    if sys.argv[0] == "join":
        join(data)
    else:
        check_group = split_and_join(data)
        check_group()  # no input may fail this
