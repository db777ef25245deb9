"""Text stubs (`.tbd`): what a dylib offers, without its code. SDKs hold these in place of libraries.

Versions 1 to 4 are YAML, with one document for each library. Version 5 is JSON. The first library is the file's own,
and the others are those that it re-exports. Each list of symbols says which targets have it: up to version 3 as
`archs`, beside one `platform` for the file, and from version 4 as `targets` such as `arm64-macos`.

Targets that are not known here are skipped, so a newer SDK still works.
"""

from __future__ import annotations

import json
from typing import Any

import yaml

from ferrule.core.errors import FormatError
from ferrule.formats.macho.constants import (
    EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL,
    EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION,
    PLATFORM_MACCATALYST,
    PLATFORM_MACOS,
)
from ferrule.formats.macho.dylib import Interface
from ferrule.formats.macho.platforms import SIMULATED, find_platform, parse_version

Document = dict[str, Any]
MAX_NESTING = 100
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
EARLY_TAGS = (None, "!tapi-tbd-v1", "!tapi-tbd-v2")

# A library built for one of these serves the others, if it has no entry for the very one.
RELATIVES = ({"arm64", "arm64e"}, {"x86_64", "x86_64h"}, {"armv7", "armv7s"})
CLASS_PREFIXES = ("_OBJC_CLASS_$_", "_OBJC_METACLASS_$_")
# For each key of a symbol list: the prefixes that make its names, and their flags.
SYMBOL_KINDS = {
    **dict.fromkeys(("symbols", "global"), (("",), 0)),
    **dict.fromkeys(("weak-symbols", "weak-def-symbols", "weak"), (("",), EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION)),
    **dict.fromkeys(("thread-local-symbols", "thread_local"), (("",), EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL)),
    **dict.fromkeys(("objc-classes", "objc_class"), (CLASS_PREFIXES, 0)),
    **dict.fromkeys(("objc-eh-types", "objc_eh_type"), (("_OBJC_EHTYPE_$_",), 0)),
    **dict.fromkeys(("objc-ivars", "objc_ivar"), (("_OBJC_IVAR_$_",), 0)),
}


def read_stub(data: bytes, architecture: str, platform: int) -> list[Interface]:
    try:
        text = data.decode("utf-8-sig")
        if text.lstrip().startswith("{"):
            stub = json.loads(text)
            documents = [from_json(library) for library in [stub["main_library"], *stub.get("libraries", [])]]
        else:
            tags = survey(text)
            documents = [
                from_early_version(document) if tag in EARLY_TAGS and "archs" in document else document
                for tag, document in zip(tags, yaml.load_all(text, LOADER), strict=True)
            ]
        if not documents:
            raise ValueError("it describes no library")
        return [read_document(document, architecture, platform) for document in documents]
    except KeyError as error:
        raise FormatError(f"malformed text stub: {error} is missing") from error
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise FormatError(f"malformed text stub: {' '.join(str(error).split())}") from error


def survey(text: str) -> list[str | None]:
    """Return the tag of each document, and refuse what libyaml's loader cannot be trusted with.

    It recurses in C, so deep nesting would overrun the stack. And by aliases, a small file can stand for a huge one.
    """
    tags, depth = [], 0
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.AliasEvent):
            raise ValueError("it uses a YAML alias")
        if depth == 0 and isinstance(event, yaml.NodeEvent):
            tags.append(getattr(event, "tag", None))
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING:
            raise ValueError(f"it nests more than {MAX_NESTING} deep")
    return tags


def names_in(value: object) -> list[str]:
    """Check a list of symbols or paths, which may be absent. Each must be fit to become a C string."""
    names = value or []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError("a list of names holds something else")
    if b"\0" in "".join(names).encode():
        raise ValueError("a name has a null character")
    return names


def from_early_version(document: Document) -> Document:
    """Before version 3, Objective-C's names had an underscore of their own."""
    for entry in document.get("exports") or []:
        for key in ("objc-classes", "objc-ivars"):
            entry[key] = [name.removeprefix("_") for name in names_in(entry.get(key))]
    return document


def from_json(library: Document) -> Document:
    """Restate a library of version 5 as one of version 4."""
    lists = [*library.get("exported_symbols", []), *library.get("reexported_symbols", [])]
    return {
        "targets": [info["target"] for info in library["target_info"]],
        "install-name": library["install_names"][0]["name"],
        "current-version": library.get("current_versions", [{}])[0].get("version", "1"),
        "compatibility-version": library.get("compatibility_versions", [{}])[0].get("version", "1"),
        "flags": [flag for entry in library.get("flags", []) for flag in entry["attributes"]],
        "parent-umbrella": library.get("parent_umbrellas", []),
        "allowable-clients": library.get("allowable_clients", []),
        "rpaths": library.get("rpaths", []),
        "reexported-libraries": [
            {**entry, "libraries": entry["names"]} for entry in library.get("reexported_libraries", [])
        ],
        "exports": [{**entry, **entry[kind]} for entry in lists for kind in ("data", "text") if kind in entry],
    }


def targets_of(entry: Document, document: Document) -> set[tuple[str, int]]:
    if "archs" not in document:
        pairs = (target.partition("-") for target in entry.get("targets") or document["targets"])
        return {(name, find_platform(platform.strip("<>"))) for name, _, platform in pairs}
    is_zippered = document["platform"] == "zippered"
    platforms = {PLATFORM_MACOS, PLATFORM_MACCATALYST} if is_zippered else {find_platform(document["platform"])}
    platforms |= {simulator for simulator, real in SIMULATED.items() if real in platforms}
    return {(name, platform) for name in entry["archs"] for platform in platforms}


def read_document(document: Document, architecture: str, platform: int) -> Interface:
    dylib = Interface()
    (dylib.install_name,) = names_in([document["install-name"]])
    dylib.current_version = parse_version(document.get("current-version", "1"))
    dylib.compatibility_version = parse_version(document.get("compatibility-version", "1"))
    dylib.is_extension_safe = "not_app_extension_safe" not in document.get("flags", [])
    family = next((names for names in RELATIVES if architecture in names), {architecture})
    usable = sorted(target for target in targets_of(document, document) if target[0] in family)
    dylib.has_architecture = bool(usable)
    dylib.has_subtype = any(target[0] == architecture for target in usable)
    dylib.platforms = {known: 0 for _, known in usable}
    best = max(usable, key=lambda target: (target[1] == platform, target[0] == architecture), default=None)

    def entries(key: str) -> list[Document]:
        return [entry for entry in document.get(key) or [] if best in targets_of(entry, document)]

    def values(key: str, *inner_keys: str) -> list[str]:
        return [value for entry in entries(key) for inner in inner_keys for value in names_in(entry.get(inner))]

    dylib.reexports = values("reexported-libraries", "libraries") + values("exports", "re-exports")
    dylib.clients = values("allowable-clients", "clients") + values("exports", "allowable-clients", "allowed-clients")
    dylib.rpaths = values("rpaths", "paths")
    if isinstance(umbrella := document.get("parent-umbrella"), str):
        dylib.umbrella = umbrella
    else:
        dylib.umbrella = next((entry["umbrella"] for entry in entries("parent-umbrella")), "")
    dylib.exports = "".join(
        f"{flags:c}{prefix}{name}\0"
        for entry in entries("exports") + entries("reexports")
        for key, (prefixes, flags) in SYMBOL_KINDS.items()
        for name in names_in(entry.get(key))
        for prefix in prefixes
    ).encode()
    return dylib
