import pytest

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("LIB", "LINK", "_LINK_", "SOURCE_DATE_EPOCH"):
        monkeypatch.delenv(name, raising=False)
