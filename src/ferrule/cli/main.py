"""The `ferrule` command. Each subcommand is a module with a `main(arguments)`, imported only when it runs."""

import importlib
import sys

from ferrule import __version__

SUBCOMMANDS = {
    "aliases": "make the linker names that some compiler drivers insist on",
    "store": "keep many builds in little space",
}
USAGE_ERROR = 2


def usage() -> str:
    lines = [f"  {name:<10}{summary}" for name, summary in SUBCOMMANDS.items()]
    return "\n".join(["usage: ferrule COMMAND [ARGUMENT...]", "", *lines, "", "Each command takes --help."])


def main() -> int:
    command, *arguments = sys.argv[1:] or [""]
    if command in SUBCOMMANDS:
        importlib.import_module(f"ferrule.cli.{command}").main(arguments)
    elif command in ("-h", "--help"):
        print(usage())
    elif command == "--version":
        print(f"ferrule {__version__}")
    else:
        print(f"ferrule: error: there is no command {command}\n" * bool(command) + usage(), file=sys.stderr)
        return USAGE_ERROR
    return 0
