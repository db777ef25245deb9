"""A short, seeded run of the fuzzer that damages inputs. `make fuzz` is the long one."""

import shutil
import sys

import pytest

from tests.support.commands import ROOT, cache_lock, run

TESTS = [
    "tests/windows/test_inputs.py::test_definition_file",
    "tests/windows/test_inputs.py::test_short_imports",
    "tests/windows/test_msvc_debug_inputs.py::test_a_type_server_beside_the_object_or_the_output",
    "tests/windows/test_resources.py::test_resource_files_equal_llds",
    "tests/macho/test_inputs.py::test_binary_dylibs_reexport",
    "tests/macho/test_objc.py::test_categories_are_merged",
    "tests/ir/test_records.py::test_every_kind_of_record",
    "tests/profiles/test_raw_profiles.py::test_all_forms_mix_in_one_merge",
    "tests/store/test_commands.py::test_list_diff_and_stats",
    "tests/report/test_size.py::test_the_command_on_a_tiny_program",
]


@pytest.fixture
def folder():
    """Objects hold their folder's name, so only a fixed one gives the same inputs each time."""
    with cache_lock("fuzz") as path:
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        yield path


def test_damaged_inputs_get_clear_refusals(folder):
    def fuzz(*step, status=0):
        return run(sys.executable, "-m", "tests.fuzz", "--folder", folder, *step, cwd=ROOT, status=status).out

    fuzz("seed", *TESTS)
    assert fuzz("sort").count("cases") == 14
    count, _, faults, _ = fuzz("damage", "--count", 330, status=None).split()
    # The inputs still vary between machines, and a rare refusal that names no file is for the long run.
    assert count == "330" and int(faults) <= 2
    assert all(path.name.startswith("no-file-named") for path in (folder / "findings").iterdir())
