"""ferrule-link beside lld-link, and ferrule-lib beside llvm-lib."""

from pathlib import Path

from benchmarks.case import Case, ferrule_command, llvm_command


def link_case(
    name: str, corpus: str, runs: int, *flags: str, response: str = "link.rsp", runnable: bool = True
) -> Case:
    def arguments(out: Path) -> list[str]:
        return [f"@{response}", *flags, f"/out:{out}/program.exe", f"/pdb:{out}/program.pdb"]

    return Case(
        name,
        corpus,
        ferrule=lambda out: [ferrule_command("ferrule-link"), *arguments(out)],
        peer=lambda out: [llvm_command("lld-link"), *arguments(out)],
        runs=runs,
        check=(lambda out: ["./check.sh", out / "program.exe"]) if runnable else None,
    )


def library_case(name: str, corpus: str, *arguments: str) -> Case:
    return Case(
        name,
        corpus,
        ferrule=lambda out: [ferrule_command("ferrule-lib"), *arguments, f"/out:{out}/library.lib"],
        peer=lambda out: [llvm_command("llvm-lib"), *arguments, f"/out:{out}/library.lib"],
        runs=9,
        check=lambda out: [llvm_command("llvm-nm"), "--print-armap", out / "library.lib"],
    )


CASES = [
    link_case("win-small", "win-small", 41),
    link_case("win-large", "win-large", 9),
    link_case("win-large-opt", "win-large", 1, "/opt:ref,icf"),
    link_case("win-optimised", "win-optimised", 15),
    link_case("win-rust", "win-rust", 15),
    link_case("win-archives", "win-archives", 9),
    link_case("win-ghash", "win-ghash", 9, "/debug:ghash"),
    link_case("win-x86", "win-x86", 9),
    link_case("win-arm64", "win-arm64", 9, runnable=False),
    link_case("win-exports", "win-exports", 9, runnable=False),
    link_case("win-imports", "win-exports", 9, response="user.rsp", runnable=False),
    library_case("win-lib", "win-ghash", "@objects.rsp"),
    library_case("win-lib-def", "win-exports", "/machine:x64", "/def:library.def"),
]
