"""One self-contained web page with a treemap. page.js groups the rows, and plotly.js draws them."""

from __future__ import annotations

import base64
import gzip
import hashlib
import html
import json
import os
from importlib import metadata, resources, util
from pathlib import Path
from string import Template

from ferrule.core.errors import FerruleError
from ferrule.report.size.sizes import PieceKey, Sizes

FASTEST = 1
MISSING_LIBRARY = "the treemap needs plotly: pip install plotly"


def page_of(new: Sizes, old: Sizes | None = None) -> str:
    """Names reach the page only within compressed JSON, so that none can be taken for markup."""
    library, licence = read_library()
    script = own_file("page.js")
    data = gzip.compress(json.dumps(data_of(new, old), separators=(",", ":")).encode(), FASTEST, mtime=0)
    return Template(own_file("page.html")).substitute(
        title=html.escape(shown(os.path.basename(new.path))),
        allowed_scripts=" ".join(map(policy_hash, (library, script))),
        style=own_file("page.css"),
        data=base64.b64encode(data).decode(),
        library=library,
        licence=html.escape(licence),
        script=script,
    )


def data_of(new: Sizes, old: Sizes | None) -> dict[str, object]:
    """A comparison has only what differs, and its sizes are the differences."""
    sizes = new.leaves()
    if old:
        for key, (in_file, in_memory) in old.leaves().items():
            now = sizes.get(key, (0, 0))
            sizes[key] = now[0] - in_file, now[1] - in_memory
        sizes = {key: growth for key, growth in sizes.items() if any(growth)}
    fields = zip(*sizes, strict=True) if sizes else [()] * len(PieceKey._fields)
    return {
        "new": facts_of(new),
        "old": old and facts_of(old),
        "columns": dict(zip(PieceKey._fields, map(numbered, fields), strict=True)),
        "file": [in_file for in_file, _ in sizes.values()],
        "memory": [in_memory for _, in_memory in sizes.values()],
    }


def numbered(texts: tuple[str, ...]) -> dict[str, object]:
    numbers: dict[str, int] = {}
    return {"rows": [numbers.setdefault(text, len(numbers)) for text in texts], "names": list(numbers)}


def facts_of(sizes: Sizes) -> dict[str, object]:
    return {
        "path": shown(sizes.path),
        "format": sizes.format,
        "file": sizes.file_size,
        "memory": sizes.memory_size,
        "warnings": [*map(shown, sizes.warnings)],
    }


def shown(text: str) -> str:
    """A path need not be UTF-8, but the page must be."""
    return text.encode(errors="backslashreplace").decode()


def own_file(name: str) -> str:
    return resources.files("ferrule.report.size").joinpath(name).read_text(encoding="utf-8")


def read_library() -> tuple[str, str]:
    """Return plotly.js and its licence, without the cost of importing the package that carries them."""
    spec = util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise FerruleError(MISSING_LIBRARY)
    script = Path(spec.origin).with_name("package_data").joinpath("plotly.min.js").read_text(encoding="utf-8")
    package = metadata.distribution("plotly")
    licence = package.read_text("licenses/LICENSE.txt") or package.read_text("LICENSE.txt") or "MIT License"
    return script.replace("</script", "<\\/script"), licence


def policy_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
