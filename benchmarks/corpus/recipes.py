"""The corpora, by name."""

from functools import partial

from benchmarks.corpus import llvm_corpora, lua_corpora
from benchmarks.corpus.driver import Recipe

RECIPES: dict[str, Recipe] = {
    "win-small": lua_corpora.win_small,
    "mac-small-arm64": partial(lua_corpora.mac_small, arch="arm64"),
    "mac-small-x86_64": partial(lua_corpora.mac_small, arch="x86_64"),
    "win-large": llvm_corpora.win_large,
    "mac-large": llvm_corpora.mac_large,
    "ir-medium": llvm_corpora.ir_medium,
    "elf-medium": llvm_corpora.elf_medium,
    "prof": llvm_corpora.prof,
}
