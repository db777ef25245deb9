"""Generated modules link to what llvm-link makes of them."""

import os

import pytest

from tests.support.ir import link_like_peer, modules
from tests.support.ir_generator import generate

FLAGS = [[], ["--only-needed"], ["--internalize"], ["--only-needed", "--internalize"], ["--override"]]


@pytest.mark.parametrize("seed", range(int(os.environ.get("FERRULE_SEEDS", 20))))
def test_generated_modules(seed):
    *first, last = modules(*generate(seed, 2 + seed % 3))
    link_like_peer(*first, *FLAGS[seed % len(FLAGS)], last)
