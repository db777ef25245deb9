import pytest

from tests.support.relink import TARGETS, Project, compile_versions


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    folders = {}

    def make(name):
        if name not in folders:
            folders[name] = compile_versions(TARGETS[name], tmp_path_factory.mktemp(name))
        return Project(TARGETS[name], folders[name])

    return make
