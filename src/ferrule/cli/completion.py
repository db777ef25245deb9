"""`ferrule completion`: a shell's completion script, generated from the subcommands' own parsers."""

import argparse
import importlib
from typing import NoReturn

import shtab

from ferrule.cli.main import SUBCOMMANDS
from ferrule.cli.parsers import VERSION, new_parser
from ferrule.cli.report import Reporter

EXAMPLES = """\
examples:
  eval "$(ferrule completion bash)"                  in ~/.bashrc
  ferrule completion zsh > "${fpath[1]}/_ferrule"
  ferrule completion fish > ~/.config/fish/completions/ferrule.fish"""
COMPLETERS = {"BINARY": shtab.FILE, "FILE": shtab.FILE, "WORD": shtab.FILE, "D": shtab.DIR, "FOLDER": shtab.DIR}


def make_parser() -> argparse.ArgumentParser:
    parser = new_parser("completion", "Print a script with which a shell completes ferrule's arguments.", EXAMPLES)
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)
    return parser


def whole_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ferrule")
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers()
    for name, summary in SUBCOMMANDS.items():
        own = importlib.import_module(f"ferrule.cli.{name}").make_parser()
        commands.add_parser(name, help=summary, parents=[own], add_help=False)
    complete_paths(parser)
    return parser


def complete_paths(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if action.metavar in COMPLETERS:
            vars(action)["complete"] = COMPLETERS[str(action.metavar)]
        elif isinstance(action, argparse._SubParsersAction):
            for inner in action.choices.values():
                complete_paths(inner)


def main(arguments: list[str]) -> NoReturn:
    shell = make_parser().parse_args(arguments).shell
    Reporter("ferrule completion").run_and_exit(lambda: print(shtab.complete(whole_parser(), shell)))
