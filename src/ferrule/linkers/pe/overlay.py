"""/VFSOVERLAY: clang's YAML description of files that appear to be somewhere else.

    {roots: [{name: /sdk/lib, type: directory, contents: [{name: a.lib, type: file, external-contents: /real/A.Lib}]}]}

An entry of type `directory-remap` stands for a whole folder.
"""

from __future__ import annotations

import os

import yaml

from ferrule.core.errors import FerruleError
from ferrule.core.inputs import read_text

MAX_ENTRIES = 1_000_000  # YAML's aliases can describe far more than the file holds


class Overlay:
    def __init__(self, path: str) -> None:
        self.real_paths: dict[str, str] = {}  # by apparent path, in lower case like every name that is sought
        try:
            self.read(yaml.load(read_text(path), yaml.BaseLoader), os.path.dirname(os.path.abspath(path)))
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            raise FerruleError(f"{path}: not an overlay: {' '.join(str(error).split())}") from error

    def read(self, document: object, folder: str) -> None:
        if not isinstance(document, dict) or not isinstance(document.get("roots"), list):
            raise ValueError("there is no list of roots")
        real_base = folder if document.get("overlay-relative") == "true" else ""
        base = folder if document.get("root-relative") == "overlay-dir" else ""
        pending = [(base, entry) for entry in document["roots"]]
        for parent, entry in pending:
            if len(pending) > MAX_ENTRIES:
                raise ValueError(f"it has more than {MAX_ENTRIES:,} entries")
            match entry:
                case {"name": str(name), "external-contents": str(real)}:
                    real = os.path.join(real_base, real.lstrip(os.sep)) if real_base else real
                    self.real_paths.setdefault(os.path.abspath(os.path.join(parent, name)).lower(), real)
                case {"name": str(name), "contents": list(contents)}:
                    pending += [(os.path.abspath(os.path.join(parent, name)), child) for child in contents]
                case _:
                    raise ValueError("an entry needs a name, and either contents or external-contents")

    def real_path(self, path: str) -> str:
        folder, rest = os.path.abspath(path), list[str]()
        while folder.lower() not in self.real_paths:
            folder, name = os.path.split(folder)
            if not name:
                return path
            rest.insert(0, name)
        return os.path.join(self.real_paths[folder.lower()], *rest)
