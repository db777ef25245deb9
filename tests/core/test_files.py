import os
import resource
import sys
from pathlib import Path

import pytest

from ferrule.core.errors import FerruleError
from ferrule.core.host import processor_count
from ferrule.core.inputs import SMALLEST_MAPPED, InputFiles
from ferrule.core.outputs import Outputs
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
