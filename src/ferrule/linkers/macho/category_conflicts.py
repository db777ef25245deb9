"""`--check-category-conflicts`: of two methods with one name, only the order of loading decides which is used."""

from __future__ import annotations

from ferrule.core.names import printable
from ferrule.linkers.macho.categories import CATEGORY_NAME, Metadata, Target
from ferrule.linkers.macho.members import OBJC_CLASS_PREFIX
from ferrule.linkers.macho.state import Link

# The sign of a kind of method, and the word of a category that lists those. The class's own are in turn in the
# read-only parts of the class and the metaclass.
KINDS = (("-", 2), ("+", 3))
READ_ONLY_METHODS = 2
METHOD_WORDS = 3


def check_categories(link: Link) -> None:
    metadata = Metadata(link)
    for owner, categories in metadata.by_class(metadata.listed_in(b"__objc_catlist")[1]).items():
        if owner:
            for kind in range(len(KINDS)):
                report_repeats(metadata, KINDS[kind][0], method_lists(metadata, owner, categories, kind))


def method_lists(metadata: Metadata, owner: Target, categories: list[Target], kind: int) -> list[tuple[str, Target]]:
    """Return each list with a description of where it is from."""
    link, lists = metadata.link, []
    if parts := metadata.read_only_parts(owner):
        name = printable(link.symbols.name[owner[0]].removeprefix(OBJC_CLASS_PREFIX))
        own = metadata.pointers(parts[kind]).get(metadata.read_only_field(READ_ONLY_METHODS))
        lists += [(f"class {name} from {link.object_of(owner[1])}", own)] if own else []
    for _, atom, start in categories:
        fields = metadata.pointers(atom)
        name = printable(metadata.text(fields.get(start + CATEGORY_NAME)))
        if own := fields.get(start + KINDS[kind][1] * metadata.word):
            lists.append((f"category {name} from {link.object_of(atom)}", own))
    return lists


def report_repeats(metadata: Metadata, sign: str, lists: list[tuple[str, Target]]) -> None:
    origins: dict[str, str] = {}
    for origin, (_, atom, _) in lists:
        for _, target in sorted(metadata.pointers(atom).items())[::METHOD_WORDS]:
            method = sign + printable(metadata.text(target))
            if origins.setdefault(method, origin) != origin and method != "+load":  # the runtime calls each +load
                metadata.link.warn(
                    f"method '{method}' has conflicting definitions:\n"
                    f">>> defined in {origin}\n>>> defined in {origins[method]}"
                )
