"""ld64.ferrule beside ld64.lld."""

from pathlib import Path

from benchmarks.case import Case, ferrule_command, llvm_command


def link_case(name: str, corpus: str, runs: int, *flags: str) -> Case:
    def arguments(out: Path) -> list[str]:
        return ["@link.rsp", *flags, "-o", f"{out}/program"]

    return Case(
        name,
        corpus,
        ferrule=lambda out: [ferrule_command("ld64.ferrule"), *arguments(out)],
        peer=lambda out: [llvm_command("ld64.lld"), *arguments(out)],
        runs=runs,
        check=lambda out: [llvm_command("llvm-objdump"), "--macho", "--private-headers", out / "program"],
    )


CASES = [
    link_case("mac-small-arm64", "mac-small-arm64", 41),
    link_case("mac-small-x86_64", "mac-small-x86_64", 41),
    link_case("mac-large", "mac-large", 7),
    link_case("mac-large-strip", "mac-large", 7, "-dead_strip"),
]
