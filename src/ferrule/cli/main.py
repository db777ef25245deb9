"""The `ferrule` command. Each subcommand is a module with `main` and `make_parser`, imported only when it runs."""

import importlib
import sys

from ferrule import __version__
from ferrule.cli.report import Reporter

SUBCOMMANDS = {
    "size": "show where a binary's bytes went, or what grew",
    "why": "show what keeps a symbol in a link, or pulls in an archive's member",
    "store": "keep many builds in little space",
    "aliases": "make the linker names that some compiler drivers insist on",
    "completion": "print a completion script for a shell",
}
TOOLS = {
    "ferrule-link": "link for Windows, as lld-link and link.exe do",
    "ld.ferrule": "link for Windows, as MinGW's ld does",
    "ferrule-lib": "make static and import libraries, as llvm-lib and lib.exe do",
    "ld64.ferrule": "link for macOS and iOS, as ld64.lld and Apple's ld do",
    "ferrule-ir-link": "link LLVM modules into one, as llvm-link does",
    "ferrule-profdata": "merge and show profiles, as llvm-profdata does",
    "ccache-storage-ferrule": "keep ccache's entries in a store; ccache starts it",
}
USAGE_ERROR = 2


def listed(jobs: dict[str, str]) -> str:
    return "\n".join(f"  {name:<24}{job}" for name, job in jobs.items())


def usage() -> str:
    return f"""\
usage: ferrule COMMAND [ARGUMENT...]

ferrule is the toolchain that runs after the compiler.

{listed(SUBCOMMANDS)}

These are programs of their own, which take the flags that your build already passes:

{listed(TOOLS)}

Each takes --help and --version."""


def refusal(command: str) -> str:
    import difflib

    meanings = {name: f"ferrule {name}" for name in SUBCOMMANDS}
    meanings |= {name.removeprefix("ferrule-").removesuffix(".ferrule"): name for name in TOOLS}
    hint = "".join(f"; did you mean {meanings[near]}?" for near in difflib.get_close_matches(command, meanings, n=1))
    return f"ferrule: error: there is no command {command}{hint}\n"


def main() -> int:
    match sys.argv[1:]:
        case [command, *arguments] if command in SUBCOMMANDS:
            importlib.import_module(f"ferrule.cli.{command}").main(arguments)
        case ["help", command] if command in SUBCOMMANDS:
            importlib.import_module(f"ferrule.cli.{command}").main(["--help"])
        case ["-h" | "--help" | "help", *_]:
            Reporter("ferrule").run_and_exit(lambda: print(usage()))
        case ["--version", *_]:
            Reporter("ferrule").run_and_exit(lambda: print(f"ferrule {__version__}"))
        case words:
            print("".join(map(refusal, words[:1])) + usage(), file=sys.stderr)
            return USAGE_ERROR
    return 0
