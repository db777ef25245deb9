import shutil

import pytest

from tests.support.store import make_build


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        make_build("one")
        make_build("two", parameters="long by, char how")
        make_build("three", parameters="Colour", preamble="struct Extra { int a, b; } extra;\n")
    return folder


@pytest.fixture
def builds(compiled, in_scratch_folder):
    """Three versions of one build, in folders of these names."""
    names = ["one", "two", "three"]
    for name in names:
        shutil.copytree(compiled / name, name)
    return names
