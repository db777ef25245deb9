"""The corpora, by name."""

from functools import partial

from benchmarks.corpus import llvm_corpora, lua_corpora, macos_corpora, windows_corpora
from benchmarks.corpus.driver import Recipe

RECIPES: dict[str, Recipe] = {
    "win-small": lua_corpora.win_small,
    "mac-small-arm64": partial(lua_corpora.mac_small, arch="arm64"),
    "mac-small-x86_64": partial(lua_corpora.mac_small, arch="x86_64"),
    "win-large": llvm_corpora.win_large,
    "win-x86": windows_corpora.x86,
    "win-arm64": windows_corpora.arm64,
    "win-ghash": windows_corpora.ghash,
    "win-archives": windows_corpora.archives,
    "win-optimised": windows_corpora.optimised,
    "win-rust": windows_corpora.rust_program,
    "win-exports": windows_corpora.exports,
    "mac-large": llvm_corpora.mac_large,
    **macos_corpora.RECIPES,
    "ir-medium": llvm_corpora.ir_medium,
    "elf-medium": llvm_corpora.elf_medium,
    "prof": llvm_corpora.prof,
}
