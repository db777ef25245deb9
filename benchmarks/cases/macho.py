"""ld64.ferrule beside ld64.lld."""

from pathlib import Path

from benchmarks.case import Case, ferrule_command, llvm_command


def link_case(name: str, corpus: str, runs: int, *flags: str, inputs: str = "link.rsp") -> Case:
    def arguments(out: Path) -> list[str]:
        return [f"@{inputs}", *(flag.format(out=out) for flag in flags), "-o", f"{out}/program"]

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
    link_case("mac-large-icf", "mac-large", 3, "-dead_strip", "--icf=all"),
    link_case("mac-archives", "mac-archives", 7),
    link_case("mac-archives-whole", "mac-archives", 7, "-all_load"),
    link_case("mac-archives-objc", "mac-archives", 7, "-ObjC"),
    link_case("mac-x86_64", "mac-x86_64", 9),
    link_case("mac-x86_64-archives", "mac-x86_64", 9, "-dead_strip", inputs="archives.rsp"),
    link_case("mac-rust", "mac-rust", 21),
    link_case("mac-lto-hello", "mac-thinlto", 21, inputs="hello.rsp"),
    link_case("mac-thinlto", "mac-thinlto", 3),
    # Each linker has its own cache, beside its folder of outputs, which is warm after the first run.
    link_case("mac-thinlto-cached", "mac-thinlto", 11, "-cache_path_lto", "{out}-cache"),
]
