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


def report_case(name: str, runs: int, *arguments: str) -> Case:
    return Case(
        name,
        "prof",
        ferrule=lambda _: [ferrule_command("ferrule-profdata"), *arguments],
        peer=lambda _: [llvm_command("llvm-profdata"), *arguments],
        runs=runs,
    )


CASES = [
    merge_case("prof-ir", 5, "@merge.rsp"),
    merge_case("prof-front-end", 5, "@merge-fe.rsp"),
    merge_case("prof-one-ir", 21, "ir/000.profraw"),
    merge_case("prof-one-front-end", 11, "fe/000.profraw"),
    merge_case("prof-ir-2000", 1, *["@merge.rsp"] * 10),
    report_case("prof-show", 21, "show", "ir/000.profraw"),
    report_case("prof-show-all", 11, "show", "--all-functions", "--counts", "ir/000.profraw"),
    report_case("prof-overlap", 11, "overlap", "ir/000.profraw", "ir/001.profraw"),
]
