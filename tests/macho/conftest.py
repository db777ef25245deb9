import pytest


@pytest.fixture(autouse=True)
def own_stub_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("ZERO_AR_DATE", raising=False)
