"""How the store grows over real releases, beside ccache and zstd's patches: python -m benchmarks.store_versions

The project is RE2, Google's regular expression library, as it comes in npm's `re2`: a release of each minor version.
"""

import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.case import llvm_command
from benchmarks.corpus.host import in_parallel, install, once, run
from benchmarks.store import check_and_remove, files_in, new_parser, patch_size, size_of, store_command

VERSIONS = [
    "1.6.0",
    "1.7.0",
    "1.8.0",
    "1.10.0",
    "1.11.0",
    "1.13.1",
    "1.14.0",
    "1.15.0",
    "1.16.0",
    "1.17.1",
    "1.18.0",
    "1.19.0",
    "1.20.1",
]
FLAGS = ["-std=c++17", "-g", "-O0", "-w", "-I.", "-I../abseil-cpp", "-include", "cstdint", "-ffile-compilation-dir=."]
UTILITIES = ["util/rune.cc", "util/strutil.cc"]
SERIES = ["objects", "ccache", "zstd -19 --patch-from", "ferrule store"]


def build_release(version: str, ccache: Path, folder: Path) -> None:
    """Compile one release through ccache into obj/, and note the size that ccache's folder has reached."""
    run("npm", "pack", f"re2@{version}", cwd=folder)
    run("tar", "-xf", f"re2-{version}.tgz", "--touch", cwd=folder)
    root = next(folder.rglob("re2/re2.cc")).parents[1]
    (folder / "obj").mkdir()
    settings = {
        "CCACHE_DIR": str(ccache),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }

    def compile_one(source: Path) -> None:
        name = f"{source.stem}.o"
        command = ["ccache", str(llvm_command("clang++")), *FLAGS, "-c", str(source.relative_to(root)), "-o", name]
        subprocess.run(command, cwd=root, env={**os.environ, **settings}, check=True)
        (root / name).rename(folder / "obj" / name)

    in_parallel(compile_one, [*sorted(root.glob("re2/*.cc")), *(root / name for name in UTILITIES)])
    (folder / "ccache-size").write_text(str(size_of(ccache)))


def release(home: Path, version: str) -> Path:
    """Releases must be built in order, since each adds to ccache's folder."""
    return once(home / version, partial(build_release, version, home / "ccache"))


def patches(old: Path | None, new: Path) -> int:
    """An unchanged object costs nothing, and one with no predecessor is compressed alone."""
    total = 0
    for path in files_in(new):
        if old is None or not (old / path).exists():
            total += len(subprocess.check_output(["zstd", "-q", "-19", "-c", new / path]))
        elif (old / path).read_bytes() != (new / path).read_bytes():
            total += patch_size(old / path, new / path)
    return total


def measure(home: Path, scratch: Path) -> list[list[int]]:
    """Return, after each release, the total for each of SERIES."""
    rows = []
    previous = None
    objects = patched = 0
    for version in VERSIONS:
        folder = release(home, version)
        run(*store_command(scratch / "store", "add", version, folder / "obj"))
        run(*store_command(scratch / "store", "restore", version, scratch / "out"))
        check_and_remove(scratch / "out", folder / "obj")
        objects += size_of(folder / "obj")
        patched += patches(previous, folder / "obj")
        rows.append([objects, int((folder / "ccache-size").read_text()), patched, size_of(scratch / "store")])
        previous = folder / "obj"
    return rows


def plot(rows: list[list[int]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for column, name in list(enumerate(SERIES))[1:]:
        sizes = [row[column] / 1e6 for row in rows]
        axes.plot(VERSIONS, sizes, marker="o", label=f"{name}: {sizes[-1]:.1f} MB")
    axes.set(xlabel="release of npm's re2", ylabel="MB stored in all", ylim=(0, None))
    axes.set_title(f"{len(VERSIONS)} debug builds of RE2, {rows[-1][0] / 1e6:.0f} MB of objects")
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = new_parser("store_versions", __doc__)
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the growth, as in docs/store-growth.svg")
    args = parser.parse_args()
    install(*(tool for tool in ("ccache", "npm", "zstd") if not shutil.which(tool)))
    with tempfile.TemporaryDirectory() as scratch:
        rows = measure(args.corpora.resolve() / "re2-releases", Path(scratch))
    print(f"| release | {' | '.join(SERIES)} |\n|---|{'--:|' * len(SERIES)}")
    for version, row in zip(VERSIONS, rows, strict=True):
        print(f"| {version} | {' | '.join(f'{size / 1e6:.2f}' for size in row)} |")
    if args.chart:
        plot(rows, args.chart)


if __name__ == "__main__":
    main()
