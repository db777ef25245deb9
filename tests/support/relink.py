"""A small C++ project in many versions, and edits that swap one version's objects for another's."""

import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from ferrule.api import macho, windows
from ferrule.core.errors import Diagnostics
from ferrule.linkers.pe.command_line import read_link_flags
from tests.support.commands import run, write
from tests.support.macho import SYSTEM

MODULES, VERSIONS, HEADERS = 5, 3, 2
HEADER = """\
template <int N> struct Box { int items[N + 1]; int sum() const { return items[0] + items[N] * N; } };
template <class T> T twice(T value) { static T last; last = value; return value + last; }
struct Shape { virtual int area() { return 1; } };
struct Settings { int level; const char *name; HEADER_FIELD };
inline int level_of(const Settings &settings) { return settings.level + sizeof(Settings); }
typedef Settings Preferences;
extern "C" int report(int), extra(int);
"""


def module_source(module, version, header):
    """Versions differ in their bodies, functions, types, COMDATs and need of an archive's member."""
    chance = random.Random(f"{module} {version}")
    boxes = [f"Box<{size}>{{}}.sum()" for size in chance.sample(range(8), chance.randint(1, 4))]
    twices = [f"twice<{kind}>(x)" for kind in chance.sample(["char", "short", "int", "long long"], 2)]
    calls = [*boxes, *twices, "level_of(own)", *(["extra(x)"] if chance.random() < 0.3 else [])]
    lines = [
        HEADER.replace("HEADER_FIELD", "long added;" * header),
        f'static Preferences own = {{{version}, "m{module}"}};',
    ]
    for number in range(chance.randint(0, 3)):
        name = f"Own{module}_{chance.randrange(4)}_{number}"
        lines.append(
            f"struct {name} : Shape {{ char text[{chance.randint(1, 9)}]; int area() {{ return {number}; }} }};"
        )
        lines.append(f'static int use{number}() {{ {name} made; return ((Shape *)&made)->area() + "{name}"[1]; }}')
        calls.append(f"use{number}()")
    lines.append(f"int unused{module}(int x) {{ return x * 7; }} int (*pointer{module})(int) = unused{module};")
    lines.append(f"int alike{module}(int x) {{ return x * 7; }}")
    lines.append(f"int module{module}(int x) {{ return {' + '.join(chance.sample(calls, len(calls)))}; }}")
    if module == 0:
        lines.append('extern "C" int main() { return module0(1) + alike0(2); }')
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Target:
    triple: str
    flags: tuple[str, ...]
    choices: tuple[tuple[str, ...], ...]  # sets of further flags
    recalled: tuple[str, ...]  # the kinds of record that a relink uses

    @property
    def is_windows(self):
        return "apple" not in self.triple


WINDOWS = "/out:out", "/pdb:out.pdb", "/entry:main", "/subsystem:console", "/debug", "/Brepro", "/incremental"
WINDOWS_CHOICES = (), ("/opt:ref",), ("/opt:ref,icf",), ("/dll", "/noimplib"), ("/merge:.rdata=.text", "/threads:3")
APPLE = "-o", "out", "-platform_version", "macos", "13.0", "13.0", "libSystem.tbd", "-incremental"
APPLE_CHOICES = (), ("-dead_strip",), ("-dead_strip", "--icf=all"), ("-dylib",), ("-no_fixup_chains", "--threads=3")
EVERYTHING = "contents", "modules", "scans", "types"
TARGETS = {
    "msvc": Target("x86_64-pc-windows-msvc", WINDOWS, WINDOWS_CHOICES, EVERYTHING),
    "mingw": Target("x86_64-w64-mingw32", (*WINDOWS, "/lldmingw"), WINDOWS_CHOICES, EVERYTHING),
    "x86": Target("i686-pc-windows-msvc", WINDOWS, WINDOWS_CHOICES, ("contents", "scans", "types")),
    "windows-arm64": Target("aarch64-pc-windows-msvc", WINDOWS, WINDOWS_CHOICES, ("modules", "scans", "types")),
    "macos-arm64": Target("arm64-apple-macos11", (*APPLE, "-arch", "arm64"), APPLE_CHOICES, ("scans",)),
    "macos-x86_64": Target("x86_64-apple-macos11", (*APPLE, "-arch", "x86_64"), APPLE_CHOICES, ("scans",)),
}


def compile_versions(target, folder):
    names = [(m, v, h) for m in range(MODULES) for v in range(VERSIONS) for h in range(HEADERS) if not h or m % 2 == 0]
    sources = [write(folder / "m{}v{}h{}.cpp".format(*name), module_source(*name)) for name in names]
    support = 'extern "C" void *memset(void *p, int, __SIZE_TYPE__) { return p; } extern "C" void __main() {}'
    sources += [write(folder / "support.cpp", support)]
    sources += [
        write(folder / f"extra{v}.cpp", f'extern "C" int extra(int x) {{ return x{" * x" * v}; }}') for v in (0, 1)
    ]
    debug = ("-g", "-gcodeview", "-ffunction-sections", "-fdata-sections") if target.is_windows else ("-g",)
    plain = "-w", "-fno-rtti", "-fno-exceptions", "-fno-stack-protector", "-fno-threadsafe-statics", "-fno-builtin"
    run("clang", f"--target={target.triple}", *debug, *plain, "-c", *sources, cwd=folder)
    return folder


@dataclass
class Project:
    """It lives in the current folder."""

    target: Target
    objects: Path
    versions: list[int] = field(default_factory=lambda: [0] * MODULES)
    header: int = 0
    extra: int = 0
    linked: list[int] = field(default_factory=lambda: list(range(MODULES)))
    archived: set[int] = field(default_factory=set)
    choice: tuple[str, ...] = ()
    made: dict = field(default_factory=dict)

    def edit(self, chance):
        """Make one random edit, and return its kind."""
        kind = chance.choice(["source"] * 4 + ["header", "order", "add or remove", "archive", "member", "flags"])
        module = chance.randrange(MODULES)
        if kind == "source":
            self.versions[module] = (self.versions[module] + chance.randrange(1, VERSIONS)) % VERSIONS
        elif kind == "header":
            self.header ^= 1
        elif kind == "order":
            chance.shuffle(self.linked)
        elif kind == "add or remove" and module in self.linked:
            self.linked = [each for each in self.linked if each != module or each == 0]
        elif kind == "add or remove":
            self.linked.insert(chance.randint(0, len(self.linked)), module)
        elif kind == "archive":
            self.archived ^= {module}
        elif kind == "member":
            self.extra ^= 1
        else:
            self.choice = chance.choice(self.target.choices)
        return kind

    def build(self):
        """Bring the inputs up to date, as a build tool would, and return the link's arguments."""
        names = {m: f"m{m}v{self.versions[m]}h{self.header * (m % 2 == 0)}.o" for m in self.linked}
        for module, name in names.items():
            self.make(f"m{module}.o", [name])
        self.make("whole.a", ["support.o", *(name for module, name in names.items() if module in self.archived)])
        self.make("extra.a", [f"extra{self.extra}.o"])
        write("libSystem.tbd", SYSTEM)
        whole = ["/wholearchive:whole.a"] if self.target.is_windows else ["-force_load", "whole.a"]
        loose = [f"m{module}.o" for module in names if module not in self.archived]
        return [*self.target.flags, *self.choice, *loose, *whole, "extra.a"]

    def make(self, path, parts):
        if self.made.get(path) == parts:
            return
        self.made[path] = parts
        if path.endswith(".o"):
            shutil.copyfile(self.objects / parts[0], path)
        else:
            Path(path).write_bytes(archive({name: (self.objects / name).read_bytes() for name in parts}))

    def link(self, *more, environment=None):
        """Return the outputs' bytes, and what a verbose link would remark."""
        arguments, diagnostics, environment = [*self.build(), *more], Diagnostics(), environment or {}
        if self.target.is_windows:
            windows.run(read_link_flags(arguments, environment).options, diagnostics)
        else:
            macho.run(macho.read_flags(arguments, environment), diagnostics, [])
        outputs = [Path(name).read_bytes() for name in ("out", "out.pdb") if os.path.exists(name)]
        return outputs, "\n".join(diagnostics.remarks)

    def link_cleanly(self):
        outputs, remarks = self.link(environment={"FERRULE_INCREMENTAL": "0"})
        assert not remarks
        return outputs


def archive(members):
    """Without an index, which both linkers accept. Running llvm-ar for each edit would take longer than the links."""
    headers = (
        f"{name + '/':<16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode() for name, data in members.items()
    )
    bodies = (data + b"\n" * (len(data) % 2) for data in members.values())
    return b"!<arch>\n" + b"".join(header + body for header, body in zip(headers, bodies, strict=True))
