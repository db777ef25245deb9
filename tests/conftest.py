import zlib

import pytest

pytest.register_assert_rewrite("tests.support")

NEVER_LEFT_OUT = ("tests/core/", "tests/fuzz/test_quick.py")


def pytest_addoption(parser):
    # Not a variable of the environment, which the tests that run pytest themselves would pass on.
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="run one test in N, and always the same ones")


def pytest_collection_modifyitems(config, items):
    share = config.getoption("one_in")
    items[:] = [
        item
        for item in items
        if item.nodeid.startswith(NEVER_LEFT_OUT) or zlib.crc32(item.nodeid.encode()) % share == 0
    ]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("LIB", "LINK", "_LINK_", "SOURCE_DATE_EPOCH"):
        monkeypatch.delenv(name, raising=False)
