import os
import zlib

import pytest

pytest.register_assert_rewrite("tests.support")

NEVER_LEFT_OUT = ("tests/core/", "tests/fuzz/test_quick.py")


def pytest_collection_modifyitems(items):
    """FERRULE_TEST_ONE_IN=4 runs a quarter of the tests, and always the same ones."""
    share = int(os.environ.get("FERRULE_TEST_ONE_IN", 1))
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
