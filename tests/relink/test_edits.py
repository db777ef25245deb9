"""A relink cannot be told from a clean link."""

import os
import random
import re

import pytest

from ferrule.linkers.pe.relink import steps
from ferrule.passes.relink import state

SEQUENCES = {"msvc": 70, "mingw": 70, "x86": 10, "windows-arm64": 10, "macos-arm64": 100, "macos-x86_64": 20}
SCALE = int(os.environ.get("FERRULE_TEST_SCALE", 1))


@pytest.mark.parametrize("name", SEQUENCES)
def test_random_edit_sequences(new_project, name, monkeypatch):
    project, recalled, relinks = new_project(name), set(), 0
    for seed in range(SEQUENCES[name] * SCALE):
        chance = random.Random(f"{name} {seed}")
        monkeypatch.setattr(steps, "SMALL_OBJECT", seed % 2 * state.SMALL_OBJECT)  # a large object has spare ids
        if os.path.exists("out.relink"):
            os.unlink("out.relink")
        project.link()
        for _ in range(chance.randint(1, 3)):
            choice = project.choice
            kinds = [project.edit(chance) for _ in range(chance.randint(1, 2))]
            outputs, remarks = project.link()
            assert outputs == project.link_cleanly(), (seed, kinds)
            if project.choice != choice:
                assert "other flags" in remarks
            else:
                assert re.match(r"relinked, with [1-9]", remarks), (seed, kinds, remarks)
                recalled.update(re.findall(r"(\w+) recalled", remarks))
                relinks += 1
    assert recalled >= set(project.target.recalled) and relinks > SEQUENCES[name]


@pytest.mark.parametrize("name", ["msvc", "macos-arm64"])
def test_small_objects_past_the_first_few_are_not_saved(new_project, name, monkeypatch):
    monkeypatch.setattr(state, "MOST_SMALL_OBJECTS", 5)
    monkeypatch.setattr(state, "CHANGED_ALLOWANCE", 0)
    project, chance = new_project(name), random.Random(name)
    project.link()
    assert project.link()[1].startswith("relinked, with 5 of")
    for _ in range(20):
        project.edit(chance)
        assert project.link()[0] == project.link_cleanly()
    monkeypatch.setattr(state, "MOST_SMALL_OBJECTS", 1)
    project = new_project(name)
    os.unlink("out.relink")
    project.link()
    outputs, remarks = project.link()
    assert "too small to gain" in remarks and outputs == project.link_cleanly() and os.path.getsize("out.relink") < 1000


@pytest.mark.parametrize("name", ["msvc", "macos-arm64"])
def test_only_the_edited_object_is_read_again(new_project, name):
    project = new_project(name)
    project.archived = {1, 2}
    project.link()
    project.versions[2] = 1
    unchanged, total = map(int, re.match(r"relinked, with (\d+) of (\d+)", project.link()[1]).groups())
    assert total - unchanged == 1 and unchanged >= 5
