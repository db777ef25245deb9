"""ferrule-ir-link beside llvm-link."""

from benchmarks.case import Case, ferrule_command, llvm_command


def link_case(name: str, runs: int, inputs: list[str], *peer_flags: str, is_program: bool = True) -> Case:
    return Case(
        name,
        "ir-medium",
        ferrule=lambda out: [ferrule_command("ferrule-ir-link"), *inputs, "-o", out / "linked.bc"],
        peer=lambda out: [llvm_command("llvm-link"), *inputs, *peer_flags, "-o", out / "linked.bc"],
        runs=runs,
        check=lambda out: (
            ["./check.sh", out / "linked.bc"]
            if is_program
            else [llvm_command("opt"), "-passes=verify", "-disable-output", out / "linked.bc"]
        ),
    )


SMALL = [f"obj/BinaryFormat/{name}.bc" for name in ("COFF", "DXContainer", "Dwarf", "Magic")]

CASES = [
    link_case("ir-small", 21, SMALL, is_program=False),
    link_case("ir-medium", 1, ["@link.rsp"]),
    link_case("ir-medium-unverified", 1, ["@link.rsp"], "--disable-verify"),
]
