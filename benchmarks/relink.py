"""Time a relink after each of the corpora's edits beside lld, and a first incremental link beside a plain one."""

import argparse
import filecmp
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.case import Case
from benchmarks.cases import macho, windows
from benchmarks.corpus.driver import DEFAULT_OUT, ensure
from benchmarks.corpus.host import BuildError, run
from benchmarks.corpus.recipes import RECIPES
from benchmarks.measure import median_costs

# For each corpus: the case, and the flag that turns relinking on.
SUBJECTS = {
    "win-large": (windows.link_case("", "win-large", 5, "/Brepro"), "/INCREMENTAL"),
    "mac-large": (macho.link_case("", "mac-large", 7), "-incremental"),
}
HEADER = "| corpus | link | ferrule | compared with | ratio |\n|---|---|--:|--:|--:|"


class Workspace:
    """A corpus whose objects can be replaced. Hard links spare copying the rest."""

    def __init__(self, case: Case, flag: str, corpus: Path, scratch: Path, runs: int) -> None:
        self.case, self.corpus, self.runs = case, corpus, runs
        self.folder, self.ours, self.theirs = scratch / "build", scratch / "ferrule", scratch / "peer"
        shutil.copytree(corpus, self.folder, copy_function=os.link, symlinks=True)
        self.relink = [*case.ferrule(self.ours), flag]

    def empty(self, *folders: Path) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def copy_objects(self, edit: str, origin: Path) -> None:
        edited = self.corpus / "edits" / edit
        for name in (path.relative_to(edited) for path in edited.glob("obj/**/*") if path.is_file()):
            (self.folder / name).unlink()
            shutil.copyfile(origin / name, self.folder / name)

    def first_link(self) -> str:
        commands = [self.relink, self.case.ferrule(self.theirs)]
        first, plain = median_costs(commands, self.folder, self.runs, lambda n: self.empty((self.ours, self.theirs)[n]))
        size = next(self.ours.glob("*.relink")).stat().st_size
        times = f"{first.wall:.3f} s | plain, {plain.wall:.3f} s | {first.wall / plain.wall:.2f}x the time"
        return f"first, saving {size / 1e6:.0f} MB | {times}"

    def after(self, edit: str) -> str:
        """Both linkers replace their old outputs, as they would in a build."""
        self.empty(self.ours, self.theirs)
        run(*self.relink, cwd=self.folder)
        origin = self.corpus / "edits" / edit
        commands = [self.relink, self.case.peer(self.theirs)]
        ours, peer = median_costs(commands, self.folder, self.runs, lambda _: self.copy_objects(edit, origin))
        self.check(edit)
        self.copy_objects(edit, self.corpus)
        return f"after edit {edit} | {ours.wall:.3f} s | lld, {peer.wall:.3f} s | {peer.wall / ours.wall:.2f}x as fast"

    def check(self, edit: str) -> None:
        if (self.folder / "check.sh").exists():
            run("./check.sh", self.ours / "program.exe", edit, cwd=self.folder)
        self.empty(self.theirs)
        names = [path.name for path in self.ours.iterdir() if path.suffix != ".relink"]
        for name in names:
            (self.ours / name).rename(self.theirs / name)
        run("env", "FERRULE_INCREMENTAL=0", *self.relink, cwd=self.folder)
        if filecmp.cmpfiles(self.ours, self.theirs, names, shallow=False)[0] != names:
            raise BuildError(f"the relink after edit {edit} differs from a clean link")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.relink", description=__doc__)
    parser.add_argument("--corpus", action="append", choices=SUBJECTS, help="default: all")
    parser.add_argument("--edits", default="abc", help="default: %(default)s")
    parser.add_argument("--corpora", type=Path, default=DEFAULT_OUT, metavar="DIR", help="default: %(default)s")
    parser.add_argument("--runs", type=int, help="how many times to run each command")
    args = parser.parse_args()
    print(HEADER)
    try:
        for name in args.corpus or SUBJECTS:
            (case, flag), corpus = SUBJECTS[name], ensure(args.corpora.resolve(), name, RECIPES[name])
            with tempfile.TemporaryDirectory(dir=corpus.parent) as scratch:
                workspace = Workspace(case, flag, corpus, Path(scratch), args.runs or case.runs)
                print(f"| {name} | {workspace.first_link()} |", flush=True)
                for edit in args.edits:
                    print(f"| {name} | {workspace.after(edit)} |", flush=True)
    except BuildError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
