import os
import resource
import sys
from pathlib import Path

import pytest

from ferrule.core.errors import FerruleError
from ferrule.core.host import processor_count
from ferrule.core.inputs import SMALLEST_MAPPED, InputFiles
from ferrule.core.outputs import SMALLEST_RECYCLED, Outputs, recycling
from ferrule.core.threads import Workers
from tests.support.commands import run, write


def test_a_mapped_file_that_is_cut_short_is_an_error_and_not_a_crash():
    script = """if True:
        import os
        from ferrule.core.inputs import InputFiles
        files = InputFiles()
        data = files.open("big").data
        os.truncate("big", 10)
        print(data[0], data[-1])
        try:
            files.check_unchanged()
        except Exception as error:
            print(error)"""
    write("big", b"\1" * (1 << 20))
    assert run(sys.executable, "-c", script).out == "1 0\nbig: the file changed while it was being read\n"


def test_more_inputs_than_descriptors_or_maps():
    write("big", b"\1" * SMALLEST_MAPPED)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        files = InputFiles()
        sources = [files.open("big") for _ in range(33000)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sources[0].data == sources[-1].data and len(files.mapped) < len(sources)


def test_a_host_without_the_fast_calls(monkeypatch):
    monkeypatch.delattr(os, "posix_fallocate")
    monkeypatch.delattr(os, "sched_getaffinity")
    with Outputs() as outputs:
        outputs.write("out", b"whole")
        outputs.commit()
    assert Path("out").read_bytes() == b"whole" and processor_count() == os.cpu_count()


def test_outputs_appear_only_when_committed():
    write("out", "old")
    with pytest.raises(FerruleError, match="two outputs"), Outputs() as outputs:
        outputs.write("out", b"new")
        outputs.write("./out", b"newer")
    assert os.listdir() == ["out"] and Path("out").read_text() == "old"


def test_a_writable_map_leaves_its_file_alone_and_outlives_it():
    script = """if True:
        import os
        from ferrule.core.arena import Arena
        from ferrule.core.columns import Column8
        from ferrule.core.mapping import Mapping
        from ferrule.passes.relink.records import inherit
        data = Column8(Arena())
        inherit(memoryview(Mapping(os.open("big", os.O_RDONLY), 1 << 17, 1 << 16, 1 << 20)), data)
        data.add_zeros(1 << 20)
        data[0] += 1
        print(data[0], data[1], data[1 << 17], open("big", "rb").read()[1 << 16])
        os.truncate("big", 0)
        data[100_000] += 3
        print(data[100_000])
    """
    Path("big").write_bytes(b"\1" * (1 << 16) + b"\7" * (1 << 17))
    assert run(sys.executable, "-c", script).out.split() == ["8", "7", "0", "7", "3"]


def test_many_files_opened_at_once_keep_their_order_and_the_first_error():
    paths = [str(write(f"{number}", str(number) * (number % 7 * 2000 + 1))) for number in range(700)]
    files = InputFiles()
    assert [bytes(source.data) for source in files.open_all(paths, Workers(4))] == [Path(p).read_bytes() for p in paths]
    assert files.paths == paths
    for number in (300, 650):
        os.unlink(paths[number])
    with pytest.raises(FerruleError, match="cannot open 300"):
        InputFiles().open_all(paths, Workers(4))


def test_only_a_large_output_that_will_vanish_is_recycled_and_it_keeps_its_bytes():
    Path("old").write_bytes(b"x" * SMALLEST_RECYCLED)
    os.mkfifo("pipe")
    assert recycling(str(write("small", "x")), "missing", "pipe", None) is None
    recycling("old")()
    assert Path("old").read_bytes() == b"x" * SMALLEST_RECYCLED
    os.link("old", "kept")
    assert recycling("old") is None
