"""Builds to keep in a store, and ways to look at what came back."""

import json
import os
import stat
from pathlib import Path

from tests.support.commands import run, write

PROGRAM = """\
extern "C" void report(const char *, int);
namespace shapes {
enum class Colour { red, green, blue };
template <class T, int N> struct Row {
  T items[N];
  T &at(int i) { if (i >= N) report("index out of range", i); return items[i]; }
  T sum() { T total = 0; for (int i = 0; i < N; i++) total += at(i); return total; }
};
struct Shape { virtual ~Shape() {} virtual int area() const { return 0; } Colour colour; };
class Box : public Shape {
public:
  int first_sibling(int scale) const;
  int changed(PARAMETERS) const;
  int second_sibling(const Box &other) const;
  union { int side; float length; };
  Row<int, 4> row;
};
int Box::first_sibling(int scale) const { return [&] { return side * scale; }(); }
int Box::changed(PARAMETERS) const { report("changed", side); return side; }
int Box::second_sibling(const Box &other) const { return other.side + side; }
template <int N> int total(int seed) { Row<int, N> row{}; row.at(seed) = N; report("total", seed); return row.sum() + total<N - 1>(seed + 1); }
template <> int total<0>(int seed) { return seed; }
}
int counter;
int start(int seed) { shapes::Box box; return shapes::total<12>(seed) + box.area() + counter++; }
"""
LINUX = ["--target=x86_64-linux-gnu"]
MAC = ["--target=arm64-apple-macos13"]
# For each sort of object: the kind that the store must take it for, a stream that shows how far it was split, the flags.
SORTS = {
    "elf5": ("elf", "location kinds", [*LINUX, "-gdwarf-5", "-O1"]),
    "elf4": ("elf", "unit headers", [*LINUX, "-gdwarf-4", "-ffunction-sections"]),
    "elf32": ("elf", "unit headers", ["--target=i686-linux-gnu", "-g"]),
    "elf-types": ("elf", "unit headers", [*LINUX, "-g", "-fdebug-types-section"]),
    "mac4": ("macho", "accelerator items", [*MAC, "-gdwarf-4"]),
    "mac4-fast": ("macho", "accelerator items", ["--target=x86_64-apple-macos13", "-gdwarf-4", "-O2"]),
    "mac5": ("macho", "string offsets", [*MAC, "-gdwarf-5", "-O1"]),
    "msvc": ("coff", "file names", ["--target=x86_64-pc-windows-msvc", "-g", "-gcodeview", "-O1"]),
    "mingw": ("coff", "directives", ["--target=x86_64-w64-mingw32", "-g", "-gcodeview", "-fvisibility=hidden"]),
}


def compile_sort(sort, output, parameters="int by", preamble=""):
    write("program.cpp", preamble + PROGRAM.replace("PARAMETERS", parameters))
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    run("clang++", *SORTS[sort][2], "-ffile-compilation-dir=.", "-c", "program.cpp", "-o", "program.o")
    os.rename("program.o", output)


def make_build(folder, sorts=("elf5", "mac4", "mingw"), **edit):
    for sort in sorts:
        compile_sort(sort, f"{folder}/obj/{sort}.o", **edit)
    write(f"{folder}/notes.txt", f"built with {edit}\n" * 50)
    return folder


def ferrule_store(*arguments, **options):
    return run("ferrule", "store", "--dir", "store", *arguments, **options)


def ask(*arguments, **options):
    return json.loads(ferrule_store("--json", *arguments, **options).out)


def tree(folder):
    """Return all that a snapshot keeps of a folder."""
    found = {}
    for path in [Path(folder), *Path(folder).rglob("*")]:
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        found[str(path.relative_to(folder))] = (stat.filemode(status.st_mode), status.st_mtime_ns, content)
    return found
