from contextlib import chdir

import pytest

from tests.support.commands import run, write
from tests.support.windows import MINGW, compile_source

SHAPES_HEADER = """\
#include <map>
#include <string>
#include <vector>
namespace shapes {
enum class Kind : long long { round = -1, square = 1LL << 40 };
struct Point { int x; double y; unsigned flag : 3; };
union Either { Point point; char bytes[70000]; };
struct Shape { virtual ~Shape() {} virtual double area() const = 0; double (Shape::*measure)() const; static int made; };
struct Square : virtual Shape { double side = 2; double area() const override { return side * side; } };
template <class T> inline T clamp(T value) { static T largest; if (value > largest) largest = value; return largest; }
typedef std::map<std::string, std::vector<Point>> Atlas;
constexpr int limit = 12;
int total(const Atlas &atlas);
}
"""
SHAPES = """\
#include "shapes.h"
int shapes::Shape::made;
static thread_local int depth;
int shapes::total(const Atlas &atlas) {
    int sum = limit + depth++;
    for (auto &entry : atlas) { int size = entry.second.size(); sum += clamp(size); }
    return sum;
}
"""
MAIN = """\
#include "shapes.h"
shapes::Either either;
shapes::Kind kind;
int main() {
    shapes::Atlas atlas{{"a", {{1, 2, 3}}}};
    shapes::Shape *shape = new shapes::Square;
    return shapes::total(atlas) + shapes::clamp(int(shape->area())) + shapes::limit;
}
"""


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """The arguments that link a C++ program with CodeView, one object optimised and one not. It exits with 29."""
    with chdir(tmp_path_factory.mktemp("program")):
        write("shapes.h", SHAPES_HEADER)
        # lld-link writes each of clang's exception tables twice, which would move what follows.
        debug = "-g", "-gcodeview", "-ffunction-sections", "-fno-exceptions"
        objects = [
            compile_source("shapes.cpp", SHAPES, "-O2", *debug, target=MINGW),
            compile_source("main.cpp", MAIN, "-O0", *debug, target=MINGW),
        ]
        paths = [run("realpath", name).out.strip() for name in objects]
        command = run("clang++", f"--target={MINGW}", "-fuse-ld=lld", *paths, "-Wl,--pdb=,-###")
    words = (command.out + command.err).split()[1:]
    return [word for word in words if not word.startswith(("-out:", "-pdb:"))]
