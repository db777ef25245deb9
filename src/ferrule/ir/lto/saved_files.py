"""Keeping what LTO makes, for debuggers and for people."""

from __future__ import annotations

import os

from ferrule.core.outputs import Outputs
from ferrule.ir.lto.generate import GeneratedObject


class SavedFiles:
    """What LTO adds to a link's outputs. A name that is taken, as by an earlier round or slice, gets a number."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.taken = {file.path for file in outputs.files}

    def write(self, path: str, data: memoryview, twin: str = "") -> str:
        """Return the path that it gets. If a file has the same bytes, the two share them where the host allows."""
        if path in self.taken:
            stem, suffix = os.path.splitext(path)
            path = f"{stem}.{len(self.taken)}{suffix}"
        self.taken.add(path)
        self.outputs.write(path, data)
        if twin:
            temporary = self.outputs.files[-1].temporary
            try:
                os.link(twin, f"{temporary}.link")
                os.replace(f"{temporary}.link", temporary)
            except OSError:
                pass
        return path

    def last_time(self) -> int:
        """Return when the latest file was modified."""
        return int(os.path.getmtime(self.outputs.files[-1].temporary))

    def write_stages(self, generated: GeneratedObject, output: str) -> None:
        """As with lld, those of a loose thin module lie beside it."""
        is_loose = generated.number and not generated.source.member
        for suffix, data in generated.stages.items():
            self.write(f"{generated.source.path if is_loose else f'{output}.{generated.number}'}.{suffix}", data)
