"""ferrule-link beside lld-link."""

from pathlib import Path

from benchmarks.case import Case, ferrule_command, llvm_command


def link_case(name: str, corpus: str, runs: int, *flags: str) -> Case:
    def arguments(out: Path) -> list[str]:
        return ["@link.rsp", *flags, f"/out:{out}/program.exe", f"/pdb:{out}/program.pdb"]

    return Case(
        name,
        corpus,
        ferrule=lambda out: [ferrule_command("ferrule-link"), *arguments(out)],
        peer=lambda out: [llvm_command("lld-link"), *arguments(out)],
        runs=runs,
        check=lambda out: ["./check.sh", out / "program.exe"],
    )


CASES = [
    link_case("win-small", "win-small", 41),
    link_case("win-large", "win-large", 9),
    link_case("win-large-opt", "win-large", 3, "/opt:ref,icf"),
]
