"""Loading dylibs and what they re-export, and choosing the ones that the image names.

A re-exported symbol is bound to the umbrella that the user linked, unless its own library is in a public place. Then
that library is linked implicitly.
"""

from __future__ import annotations

import os

from ferrule.core.columns import Column64
from ferrule.core.errors import FerruleError
from ferrule.core.inputs import Source
from ferrule.formats.macho.constants import (
    BIND_SPECIAL_DYLIB_FLAT_LOOKUP,
    BIND_SPECIAL_DYLIB_MAIN_EXECUTABLE,
    LC_LOAD_DYLIB,
    LC_LOAD_WEAK_DYLIB,
    LC_REEXPORT_DYLIB,
    MH_DYLIB,
)
from ferrule.formats.macho.dylib import Interface, read_dylib
from ferrule.formats.macho.header import Header, is_macho
from ferrule.formats.macho.platforms import parse_version
from ferrule.linkers.macho.members import complete
from ferrule.linkers.macho.references import used_libraries
from ferrule.linkers.macho.search import Search
from ferrule.linkers.macho.state import Library, Link
from ferrule.linkers.macho.stub_cache import read_cached_stub
from ferrule.linkers.macho.tables import FLAT_LOOKUP, IMPORTED, STRONG_REFERENCE, WEAK_REFERENCE
from ferrule.linkers.macho.targets import check_platform, is_for_target, slice_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.linkers.macho.members import Load

PUBLIC_FRAMEWORKS = "/System/Library/Frameworks/"
# A simulator's programs use these of the host's libraries.
HOST_LIBRARIES = tuple(f"/usr/lib/system/libsystem_{name}.dylib" for name in ("kernel", "platform", "pthread"))
MOST_LIBRARIES = 253


def is_public(install_name: str) -> bool:
    folder, leaf = os.path.split(install_name)
    return folder == "/usr/lib" or install_name.startswith(f"{PUBLIC_FRAMEWORKS}{leaf}.")


def is_stub(data: memoryview) -> bool:
    return bytes(data[:64]).removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"---", b"{"))


def by_install_name(interfaces: list[Interface]) -> dict[str, Interface]:
    return {each.install_name: each for each in reversed(interfaces)}


class Dylibs:
    def __init__(self, link: Link, search: Search) -> None:
        self.link = link
        self.search = search
        self.by_path: dict[str, Library] = {}
        self.heard: set[tuple[str, int]] = set()

    def add(self, source: Source, modes: set[str]) -> None:
        key = os.path.realpath(source.path)
        if key not in self.by_path and (interfaces := self.read(source)):
            self.by_path[key] = self.number(Library(source.path, interfaces[0]))
            self.check_use(self.by_path[key], modes)
            complete(self.hear(self.by_path[key], self.by_path[key], by_install_name(interfaces)))
        if key in self.by_path:
            self.by_path[key].modes |= modes if "automatic" in modes else modes | {"explicit"}

    def read(self, source: Source) -> list[Interface]:
        link = self.link
        with source:
            if is_macho(source.data):
                header = Header(source.data)
                return [read_dylib(link.arena, source.data, header)] if is_for_target(link, source, header) else []
            interfaces = read_cached_stub(source.data, link.architecture.name, link.options.platform)
        if not interfaces[0].has_architecture or (link.options.needs_exact_subtype and not interfaces[0].has_subtype):
            raise FerruleError(f"{source} has nothing for {link.architecture.name}")
        return interfaces

    def number(self, library: Library) -> Library:
        library.number, library.position = len(self.link.libraries), len(self.link.order)
        self.link.libraries.append(library)
        if self.link.options.traces_files:
            self.link.notes.append(library.path)
        return library

    def check_use(self, library: Library, modes: set[str]) -> None:
        options, interface = self.link.options, library.interface
        if interface.install_name not in HOST_LIBRARIES:
            check_platform(self.link, library.path, interface.platforms)
        if "loader" not in modes:
            self.check_extension_safety(library)
        client = (
            options.client_name
            or os.path.basename(options.final_output).removeprefix("lib").partition(".")[0].partition("_")[0]
        )
        is_inside = interface.umbrella and interface.umbrella in (options.umbrella, client)
        if interface.clients and not is_inside and not any(allowed.startswith(client) for allowed in interface.clients):
            self.link.diagnostics.errors.append(
                f"cannot link directly with {library.path}: {client} is not an allowed client"
            )

    def check_extension_safety(self, library: Library) -> None:
        if self.link.options.extension_safe and not library.interface.is_extension_safe:
            self.link.warn(f"{library.path} is not safe for use in an application extension")

    def hear(self, library: Library, owner: Library, inlined: dict[str, Interface]) -> Load:
        """`owner` is the library that the symbols will be bound to. `inlined` has the documents of its text stub."""
        interface = library.interface
        if (interface.install_name, owner.number) in self.heard:
            return
        self.heard.add((interface.install_name, owner.number))
        self.link.resolver.hear_exports(interface.exports, owner.number, self.obey_directives(library))
        for name in interface.reexports:
            yield self.add_reexport(name, library, owner, inlined)
        for name in interface.dependencies if self.link.options.flat_namespace else ():
            yield self.add_reexport(name, library, owner, inlined)

    def add_reexport(self, name: str, user: Library, owner: Library, inlined: dict[str, Interface]) -> Load:
        path = self.search.by_name(name) or self.search.dylib_at(self.search.under_roots(name))
        interfaces = [inlined[name]] if name in inlined and not path else []
        if not path and not interfaces:
            path = self.search.by_install_name(
                name, user, [*user.interface.rpaths, *owner.interface.rpaths, *self.link.options.rpaths]
            )
        if path and (source := slice_of(self.link, self.link.open(path))):
            if os.path.realpath(path) in self.by_path and is_public(name) and self.link.options.implicit_dylibs:
                return
            interfaces = self.read(source)
        if not interfaces:
            self.link.diagnostics.errors.append(f"{user.path}: cannot find {name}, which it needs or re-exports")
            return
        library = Library(path or user.path, interfaces[0])
        self.check_extension_safety(library)
        is_open = is_public(library.interface.install_name) and not library.interface.clients
        if self.link.options.implicit_dylibs and is_open:
            known = (
                each for each in self.link.libraries if each.interface.install_name == library.interface.install_name
            )
            library = next(known, None) or self.number(library)
            library.reexporters.append(owner)
            owner = library
            if path:
                self.by_path.setdefault(os.path.realpath(path), library)
        elif path and self.link.options.traces_files:
            self.link.notes.append(path)
        yield self.hear(library, owner, by_install_name(interfaces) if interfaces[1:] else inlined)

    def obey_directives(self, library: Library) -> set[bytes]:
        """Apply the `$ld$` symbols, by which an SDK describes older systems. Return the names that they hide."""
        hidden = set()
        for directive in library.interface.directives():
            action, _, details = directive.partition("$")
            condition, _, argument = details.partition("$")
            try:
                if action == "previous":
                    self.obey_previous(library, *details.removesuffix("$").split("$", 5))
                elif action == "hide" and not condition.startswith("os"):
                    hidden.add(os.fsencode(details))
                elif (
                    action in ("hide", "install_name")
                    and parse_version(condition.removeprefix("os")) == self.link.options.oldest_version
                ):
                    if action == "hide":
                        hidden.add(os.fsencode(argument))
                    else:
                        library.interface.install_name = argument
            except (ValueError, TypeError):
                self.link.warn(f"{library.path}: the malformed symbol $ld${directive} is ignored")
        return hidden

    def obey_previous(
        self, library: Library, name: str, version: str, platform: str, start: str, end: str, symbol: str = ""
    ) -> None:
        options = self.link.options
        if int(platform) != options.platform or not parse_version(start) <= options.oldest_version < parse_version(end):
            return
        own = library.interface
        compatibility = parse_version(version) if version else own.compatibility_version
        versions = compatibility if version and symbol else own.current_version, compatibility
        previous = Interface() if symbol else own
        previous.install_name, (previous.current_version, previous.compatibility_version) = name, versions
        if symbol:
            holder = self.number(Library(library.path, previous))
            holder.stands_in_for = library.number
            self.link.resolver.hear_exports(b"\0" + os.fsencode(symbol) + b"\0", holder.number, set())


def mark_sub_libraries(link: Link) -> None:
    wanted: list[tuple[str, tuple[str, ...]]] = [
        (f"-sub_library {name}", (name, f"{name}.dylib", f"{name}.tbd")) for name in link.options.sub_libraries
    ]
    wanted += [(f"-sub_umbrella {name}", (name, f"{name}.tbd")) for name in link.options.sub_umbrellas]
    for flag, names in wanted:
        matches = [each for each in link.libraries if os.path.basename(each.path) in names]
        if not matches:
            link.diagnostics.errors.append(f"{flag} matches no dylib that is linked")
        for library in matches:
            library.modes.add("reexport")


def choose_libraries(link: Link) -> Column64:
    """Decide which libraries get a load command, and return each one's ordinal."""
    ordinals = Column64(link.arena, len(link.libraries))
    strengths = used_libraries(link.symbols, len(link.libraries))
    chosen: dict[str, tuple[Library, int]] = {}
    superseded = {library.stands_in_for for library in link.libraries if strengths[library.number]}
    kept_modes = {"needed", "reexport"} if link.options.file_type == MH_DYLIB else {"needed"}
    for library, strength in zip(link.libraries, strengths, strict=True):
        modes, name = library.modes, library.interface.install_name
        is_optional = "explicit" not in modes or library.interface.is_dead_strippable or link.options.dead_strip_dylibs
        if library.number == FLAT_LOOKUP or "loader" in modes:
            ordinals[library.number] = BIND_SPECIAL_DYLIB_MAIN_EXECUTABLE if modes else BIND_SPECIAL_DYLIB_FLAT_LOOKUP
        elif strength or not (is_optional or library.number in superseded) or modes & kept_modes:
            if name not in chosen:
                library.command = LC_LOAD_WEAK_DYLIB if "weak" in modes or strength == WEAK_REFERENCE else LC_LOAD_DYLIB
                chosen[name] = library, len(chosen) + 1
            elif strength & STRONG_REFERENCE and chosen[name][0].modes.isdisjoint(("weak", "reexport")):
                chosen[name][0].command = LC_LOAD_DYLIB
            if "reexport" in modes:
                chosen[name][0].command = LC_REEXPORT_DYLIB
            ordinals[library.number] = (
                BIND_SPECIAL_DYLIB_FLAT_LOOKUP if link.options.flat_namespace else chosen[name][1]
            )
    if len(chosen) > MOST_LIBRARIES:
        raise FerruleError(f"the image needs {len(chosen)} dylibs, but its symbol table can name only {MOST_LIBRARIES}")
    return ordinals


def weaken_imports(link: Link) -> None:
    """A library that came only with weak ones may be missing whenever those are."""
    for library in link.libraries:
        if library.reexporters and not library.modes and all("weak" in each.modes for each in library.reexporters):
            library.modes.add("weak")
    if weak := {library.number for library in link.libraries if "weak" in library.modes}:
        for symbol in link.symbols.select(IMPORTED, STRONG_REFERENCE):
            if link.symbols.file[symbol] in weak:
                link.symbols.flags[symbol] = link.symbols.flags[symbol] & ~STRONG_REFERENCE | WEAK_REFERENCE
