import os

import pytest

from tests.support.cache import Server
from tests.support.store import make_build


def pytest_configure(config):
    config.addinivalue_line("markers", "bazel: runs Bazel, which is too large for CI, if FERRULE_TEST_BAZEL is set")


def pytest_runtest_setup(item):
    if item.get_closest_marker("bazel") and not os.environ.get("FERRULE_TEST_BAZEL"):
        pytest.skip("set FERRULE_TEST_BAZEL=1 to run Bazel")


@pytest.fixture(autouse=True)
def own_settings(monkeypatch):
    """No cache, bucket or proxy of the developer's is used."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "CCACHE_", "SCCACHE_", "FERRULE_STORE")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
    assert not any("Traceback" in server.log() for server in servers)


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    """Two versions of one object."""
    folder = tmp_path_factory.mktemp("objects")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        make_build("one", ["elf5"])
        make_build("two", ["elf5"], parameters="long by, char how")
    return [(folder / name / "obj/elf5.o").read_bytes() for name in ("one", "two")]
