"""The flags of MinGW's ld. Each is turned into link.exe's flags."""

from __future__ import annotations

import os

from ferrule.core.errors import FerruleError
from ferrule.formats.coff.constants import IMAGE_FILE_MACHINE_I386
from ferrule.linkers.pe.command_line import LinkCommand
from ferrule.linkers.pe.options import Input
from ferrule.linkers.pe.search import FileSearch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# Flags without a value, and what each stands for.
SWITCHES = {
    "fat-lto-objects": "/fat-lto-objects",
    "no-fat-lto-objects": "/fat-lto-objects:no",
    "add-stdcall-alias": "/add-stdcall-alias",
    "appcontainer": "/appcontainer",
    "demangle": "/demangle",
    "no-demangle": "/demangle:no",
    "enable-auto-import": "/auto-import",
    "disable-auto-import": "/auto-import:no",
    "enable-runtime-pseudo-reloc": "/runtime-pseudo-reloc",
    "enable-runtime-pseudo-reloc-v2": "/runtime-pseudo-reloc",
    "disable-runtime-pseudo-reloc": "/runtime-pseudo-reloc:no",
    "dynamicbase": "/dynamicbase",
    "no-dynamicbase": "/dynamicbase:no",
    "disable-dynamicbase": "/dynamicbase:no",
    "high-entropy-va": "/highentropyva",
    "disable-high-entropy-va": "/highentropyva:no",
    "nxcompat": "/nxcompat",
    "disable-nxcompat": "/nxcompat:no",
    "tsaware": "/tsaware",
    "disable-tsaware": "/tsaware:no",
    "no-seh": "/noseh",
    "disable-no-seh": "/noseh:no",
    "forceinteg": "/integritycheck",
    "no-isolation": "/allowisolation:no",
    "no-bind": "/allowbind:no",
    "large-address-aware": "/largeaddressaware",
    "disable-large-address-aware": "/largeaddressaware:no",
    "enable-reloc-section": "/fixed:no",
    "disable-reloc-section": "/fixed",
    "export-all-symbols": "/export-all-symbols",
    "exclude-all-symbols": "/exclude-all-symbols",
    "fatal-warnings": "/wx",
    "no-fatal-warnings": "/wx:no",
    "gc-sections": "/opt:ref",
    "no-gc-sections": "/opt:noref",
    "shared": "/dll",
    "dll": "/dll",
    "Bshareable": "/dll",
    "incremental": "/incremental",
    "no-incremental": "/incremental:no",
    "kill-at": "/kill-at",
    "enable-stdcall-fixup": "/stdcall-fixup",
    "disable-stdcall-fixup": "/stdcall-fixup:no",
    "guard-cf": "/guard:cf",
    "no-guard-cf": "/guard:no",
    "guard-longjmp": "/guard:longjmp",
    "no-guard-longjmp": "/guard:nolongjmp",
    "functionpadmin": "/functionpadmin",
    "warn-odr": "/warn-odr",
    "verbose": "/verbose",
    "t": "/verbose",
    "trace": "/verbose",
}
VALUES = {
    "o": "/out:",
    "output": "/out:",
    "wrap": "/wrap:",
    "delayload": "/delayload:",
    "dependent-load-flag": "/dependentloadflag:",
    "profile-order": "/profile-order:",
    "reproduce": "/reproduce:",
    "u": "/includeoptional:",
    "undefined": "/includeoptional:",
    "undefined-glob": "/includeglob:",
    "exclude-libs": "/exclude-libs:",
    "require-defined": "/include:",
    "out-implib": "/implib:",
    "output-def": "/output-def:",
    "exclude-symbols": "/exclude-symbols:",
    "image-base": "/base:",
    "stack": "/stack:",
    "heap": "/heap:",
    "file-alignment": "/filealign:",
    "section-alignment": "/align:",
    "Map": "/lldmap:",
    "threads": "/threads:",
    "error-limit": "/errorlimit:",
    "mllvm": "/mllvm:",
    "lto-library": "/lto-library:",
    "thinlto-cache-dir": "/lldltocache:",
    "thinlto-cache-policy": "/lldltocachepolicy:",
    "thinlto-jobs": "/opt:lldltojobs=",
    "Xlink": "",
}
# Of each of these and its `no-` form the last counts. One of the two stands for a flag.
TOGGLES = {"allow-multiple-definition": "/force:multiple", "no-insert-timestamp": "/timestamp:0"}
OPPOSITES = {"no-allow-multiple-definition": "allow-multiple-definition", "insert-timestamp": "no-insert-timestamp"}
STATIC_SEARCH = ("Bstatic", "static", "dn", "non_shared")
DYNAMIC_SEARCH = ("Bdynamic", "dy", "call_shared")
VERSION_PARTS = tuple(f"{part}-{kind}-version" for part in ("major", "minor") for kind in ("image", "os", "subsystem"))
OTHER_VALUES = (
    "dll-search-prefix",
    "e",
    "entry",
    "l",
    "library",
    "L",
    "library-path",
    "m",
    "pdb",
    "plugin-opt",
    "icf",
    "subsystem",
    "sysroot",
    *VERSION_PARTS,
)
# These change nothing: archives are always searched as a group, the rest concerns ELF or plug-ins.
SWITCHES_WITHOUT_EFFECT = """
    ( ) allow-shlib-undefined as-needed Bsymbolic Bsymbolic-functions color-diagnostics disable-auto-image-base
    enable-auto-image-base enable-long-section-names end-group export-dynamic full-shutdown g no-as-needed
    no-color-diagnostics no-keep-memory no-undefined nostdlib pic-executable pie reduce-memory-overheads
    sort-common start-group warn-common
""".split()
VALUES_WITHOUT_EFFECT = "O plugin rpath rpath-link".split()
UNSUPPORTED = "defsym r relocatable script T version-script".split()
PLUGIN_OPTIONS = {"O": "/opt:lldlto=", "jobs=": "/opt:lldltojobs=", "mcpu=": "/mllvm:-mcpu=", "-": "/mllvm:-"}
GCC_PLUGIN_OPTIONS = ("-fresolution=", "-pass-through=")
EMULATIONS = {"i386pep": "x64", "i386pe": "x86", "arm64pe": "arm64", "thumb2pe": "arm", "arm64ecpe": "arm64ec"}
FOLDING = {"all": "/opt:icf", "safe": "/opt:safeicf", "none": "/opt:noicf"}
TAKE_A_VALUE = {*VALUES, *OTHER_VALUES, *VALUES_WITHOUT_EFFECT}
DEFAULTS = ("/lldmingw", "/opt:noref,noicf", "/build-id")


class GnuFlags:
    def __init__(self, command: LinkCommand) -> None:
        self.command = command
        self.settings: dict[str, str] = {}  # the flags whose meaning depends on others
        self.folders: list[str] = []
        self.libraries: list[tuple[Input, bool]] = []  # each with whether it must be static
        self.static = False
        self.whole_archive = False

    def read(self, arguments: list[str]) -> None:
        remaining = arguments[::-1]
        while remaining:
            argument = remaining.pop()
            if not argument.startswith("-"):
                self.add_input(argument)
                continue
            name, value = split_gnu_flag(argument)
            if value is None and name in TAKE_A_VALUE:
                if not remaining:
                    raise FerruleError(f"{argument}: it needs a value")
                value = remaining.pop()
            try:
                self.apply(name, value or "")
            except FerruleError as error:
                raise FerruleError(f"{argument}: {str(error).partition(': ')[2] or error}") from error

    def add_input(self, path: str) -> None:
        if path.lower().endswith(".def"):
            self.command.apply(f"/def:{path}")
        else:
            self.command.options.inputs.append(Input(path, whole_archive=self.whole_archive))

    def apply(self, name: str, value: str) -> None:
        if name in SWITCHES:
            self.command.apply(SWITCHES[name] + (f":{value}" if value else ""))
        elif name in VALUES:
            self.command.apply(VALUES[name] + value)
        elif name in OPPOSITES:
            self.settings.pop(OPPOSITES[name], None)
        elif name == "plugin-opt":
            self.apply_plugin_option(value)
        elif name.startswith("lto-CGO"):
            self.command.apply("/opt:lldltocgo=" + name.removeprefix("lto-CGO"))
        elif name.startswith("lto-O"):
            self.apply_plugin_option(name.removeprefix("lto-"))
        elif name in ("l", "library"):
            self.command.options.inputs.append(Input(value, whole_archive=self.whole_archive))
            self.libraries.append((self.command.options.inputs[-1], self.static))
        elif name in ("L", "library-path"):
            self.folders.append(value)
        elif name in (*STATIC_SEARCH, *DYNAMIC_SEARCH):
            self.static = name in STATIC_SEARCH
        elif name in ("whole-archive", "no-whole-archive"):
            self.whole_archive = name == "whole-archive"
        elif name in ("m", "icf"):
            choices, prefix = (EMULATIONS, "/machine:") if name == "m" else (FOLDING, "")
            if value not in choices:
                raise FerruleError(f"expected one of {', '.join(choices)}")
            self.command.apply(prefix + choices[value])
        elif name in (*OTHER_VALUES, *TOGGLES, "s", "strip-all", "S", "strip-debug", "build-id"):
            self.settings[{"e": "entry", "s": "strip-all", "S": "strip-debug"}.get(name, name)] = value
        elif name not in SWITCHES_WITHOUT_EFFECT and name not in VALUES_WITHOUT_EFFECT:
            raise FerruleError("this flag is not supported" if name in UNSUPPORTED else "unknown flag")

    def apply_plugin_option(self, option: str) -> None:
        """GCC passes options for its own plug-in to every link, so what is unknown is no error."""
        prefix = next((prefix for prefix in PLUGIN_OPTIONS if option.startswith(prefix)), None)
        if prefix and not option.startswith(GCC_PLUGIN_OPTIONS):
            self.command.apply(PLUGIN_OPTIONS[prefix] + option.removeprefix(prefix))

    def finish(self) -> None:
        options, settings = self.command.options, self.settings
        sysroot = settings.get("sysroot", "")
        options.library_paths += [sysroot + folder[1:] if folder.startswith("=") else folder for folder in self.folders]
        search, dll_prefix = FileSearch([]), settings.get("dll-search-prefix", "lib")
        for library, static in self.libraries:
            library.path = find_library(search, options.library_paths, library.path, None if static else dll_prefix)
        for name in (name for name in TOGGLES if name in settings):
            self.command.apply(TOGGLES[name])
        for flag in (*self.debug_flags(), *self.version_flags()):
            self.command.apply(flag)
        if entry := settings.get("entry"):  # GNU ld takes the symbol's name, and link.exe the function's
            self.command.apply(
                "/entry:" + (entry.removeprefix("_") if options.machine == IMAGE_FILE_MACHINE_I386 else entry)
            )
        if not options.output:
            self.command.apply("/out:a.dll" if options.dll else "/out:a.exe")

    def debug_flags(self) -> list[str]:
        settings = self.settings
        stripped = "strip-all" in settings or "strip-debug" in settings
        kinds = ["full"] if "pdb" in settings else []
        kinds += ["nodwarf"] if stripped else ["dwarf"] if "pdb" not in settings else []
        kinds += ["symtab"] if "strip-debug" in settings and "strip-all" not in settings else []
        flags = [f"/debug:{','.join(kinds)}"]
        flags += [f"/pdb:{settings['pdb']}"] if settings.get("pdb") else []
        has_build_id = settings.get("build-id", "none" if stripped else "") != "none"
        return flags if has_build_id else [*flags, "/build-id:no"]

    def version_flags(self) -> list[str]:
        def version(kind: str, default: str) -> str:
            major, minor = (self.settings.get(f"{part}-{kind}-version") for part in ("major", "minor"))
            return f"{major or default}.{minor or 0}" if major or minor else ""

        subsystem, _, number = self.settings.get("subsystem", "default").partition(":")
        flags = [f"/subsystem:{subsystem},{version('subsystem', '6') or number}"]
        flags += [f"/osversion:{version('os', '6')}"] if version("os", "6") else []
        return flags + ([f"/version:{version('image', '0')}"] if version("image", "0") else [])


def split_gnu_flag(argument: str) -> tuple[str, str | None]:
    """A long name may have one dash or two. A one-letter flag's value may follow it directly."""
    name, equals, value = argument.lstrip("-").partition("=")
    is_long = any(name in names for names in (SWITCHES, TAKE_A_VALUE, SWITCHES_WITHOUT_EFFECT, UNSUPPORTED, TOGGLES))
    if is_long or argument.startswith("--") or argument[1:2] not in TAKE_A_VALUE:
        return name, value if equals else None
    return argument[1], argument[2:]


def find_library(search: FileSearch, folders: list[str], name: str, dll_prefix: str | None) -> str:
    """Without a prefix for DLLs, only a static library will do."""
    shared_first = [] if dll_prefix is None else [f"lib{name}.dll.a", f"{name}.dll.a"]
    shared_last = [] if dll_prefix is None else [f"{dll_prefix}{name}.dll", f"lib{name}.dll", f"{name}.dll"]
    candidates = [name[1:]] if name.startswith(":") else [*shared_first, f"lib{name}.a", f"{name}.lib", *shared_last]
    paths = [os.path.join(folder, candidate) for folder in folders for candidate in candidates]
    found = next(filter(os.path.isfile, paths), None) or next(filter(None, map(search.in_any_case, paths)), None)
    if found is None:
        raise FerruleError(f"cannot find -l{name}")
    return found


def read_mingw_flags(arguments: list[str], environment: Mapping[str, str]) -> LinkCommand:
    """The arguments have been expanded."""
    command = LinkCommand()
    for flag in DEFAULTS:
        command.apply(flag)
    flags = GnuFlags(command)
    flags.read([argument for argument in arguments if argument != "-v"])
    flags.finish()
    command.read_environment(environment)
    return command
