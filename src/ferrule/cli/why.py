"""`ferrule why`."""

import argparse
import json
from typing import NoReturn

from ferrule.api import report
from ferrule.api.report import Chain, Explanation
from ferrule.cli.parsers import count, new_parser, print_any_name
from ferrule.cli.report import BOLD, CYAN, FAINT, Reporter, as_text, paint

DESCRIPTION = """\
Show the chain of references that keeps a symbol in a link, and the one that pulled in its archive member.
The link is only resolved: it writes nothing, and it may have undefined or duplicate symbols."""
EXAMPLES = """\
examples:
  ferrule why json::parse -- ferrule-link @link.rsp
  ferrule why 'libz.a(inflate.o)' -- ld64.ferrule @link.rsp
  ferrule why 'std::locale::*' -- clang++ --target=x86_64-w64-mingw32 main.obj

The manual is docs/size-and-why.md."""
STATUSES = {
    "kept": "is kept",
    "stripped": "is stripped: nothing that is kept refers to it",
    "imported": "is imported",
    "undefined": "is undefined",
    "optimised away": "was inlined or dropped by link-time optimisation",
    "not loaded": "is not in the link: nothing needs it",
}


def make_parser() -> argparse.ArgumentParser:
    parser = new_parser("why", DESCRIPTION, EXAMPLES, "%(prog)s [options] SYMBOL -- LINK-COMMAND")
    parser.add_argument(
        "name", metavar="SYMBOL", help="a name, mangled or not; a pattern with *; or an archive's member"
    )
    parser.add_argument("command", nargs="*", metavar="WORD", help="the link command, from its linker or driver on")
    parser.add_argument("-n", "--top", type=count, default=10, metavar="N", help="matches to explain; 0 is all")
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def place(file: str, line: str | None) -> str:
    return (f"at {paint(as_text(line), CYAN)}, " if line else "") + f"in {as_text(file)}"


def lines_of_chain(chain: Chain, subject: str = "  it") -> list[str]:
    lines = []
    for relation, symbol, file, line in chain.steps:
        start = f"{as_text(file)} is" if relation == "loaded for" else " "
        lines.append(f"{start} {relation} {paint(as_text(symbol), BOLD)}")
        lines += [f"      {place(file, line)}"] if relation in ("referenced by", "attached to") else []
    if chain.steps and chain.steps[-1].relation == "referenced by" and chain.end.startswith("loaded"):
        subject = as_text(chain.steps[-1].file)
    elif chain.steps:
        subject = "  which"
    return [*lines, f"{subject} is {as_text(chain.end)}"]


def lines_of(found: Explanation) -> list[str]:
    loading = lines_of_chain(found.loaded, as_text(found.file)) if found.loaded else []
    if found.status == "loaded":
        return loading
    lines = [f"{paint(as_text(found.name), BOLD)} {STATUSES[found.status]}"]
    lines += [f"      {place(found.file, found.line)}"] if found.file else []
    lines += lines_of_chain(found.kept) if found.kept else []
    if found.kept_anyway:
        start = "It would be kept anyway:" if found.kept else "Nothing that is needed refers to it, but"
        lines.append(paint(f"  {start} {found.kept_anyway}.", FAINT))
    return [*lines, "", *loading] if loading else lines


def fields_of(found: Explanation) -> dict[str, object]:
    chains = {
        name: chain and {"steps": [step._asdict() for step in chain.steps], "end": chain.end}
        for name, chain in (("kept", found.kept), ("loaded", found.loaded))
    }
    return found._asdict() | chains


def run(options: argparse.Namespace, command: list[str]) -> None:
    explanations, matches = report.why(options.name, command, limit=options.top or None)
    if options.json:
        print(json.dumps({"matches": matches, "explanations": [*map(fields_of, explanations)]}))
        return
    print("\n\n".join("\n".join(lines_of(each)) for each in explanations))
    if matches > len(explanations):
        print(f"\n{matches - len(explanations):,} more match; -n 0 explains all.")


def main(arguments: list[str]) -> NoReturn:
    parser = make_parser()
    divide = arguments.index("--") if "--" in arguments else len(arguments)
    options, unknown = parser.parse_known_args(arguments[:divide])
    if options.command or not arguments[divide + 1 :]:
        parser.error("give the link command after --")
    if unknown:
        parser.error(f"unknown option {unknown[0]}")
    print_any_name()
    Reporter("ferrule why").run_and_exit(lambda: run(options, arguments[divide + 1 :]))
