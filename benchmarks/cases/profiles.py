"""ferrule-profdata beside llvm-profdata."""

from pathlib import Path

from benchmarks.case import Case, ferrule_command, llvm_command


def merge_case(name: str, runs: int, *inputs: str) -> Case:
    def arguments(out: Path) -> list[str]:
        return ["merge", *inputs, "-o", f"{out}/merged.profdata"]

    return Case(
        name,
        "prof",
        ferrule=lambda out: [ferrule_command("ferrule-profdata"), *arguments(out)],
        peer=lambda out: [llvm_command("llvm-profdata"), *arguments(out)],
        runs=runs,
        check=lambda out: [llvm_command("llvm-profdata"), "show", out / "merged.profdata"],
    )


CASES = [
    merge_case("prof-ir", 5, "@merge.rsp"),
    merge_case("prof-front-end", 5, "@merge-fe.rsp"),
    merge_case("prof-one-ir", 21, "ir/000.profraw"),
    merge_case("prof-one-front-end", 11, "fe/000.profraw"),
    merge_case("prof-ir-2000", 1, *["@merge.rsp"] * 10),
]
