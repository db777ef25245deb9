"""Turning bitcode into native objects: one for all the modules of full LTO, and one for each of ThinLTO."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ferrule.core.errors import Diagnostics, FerruleError, file_error
from ferrule.core.inputs import Source
from ferrule.formats.bitcode.container import CURRENT_LLVM
from ferrule.ir.lto import child
from ferrule.ir.lto.library import advice, find_library
from ferrule.ir.lto.merge import merge
from ferrule.ir.lto.plan import Plan, Settings

# Stripping, folding and ordering work on sections, and safe folding needs to know whose address matters.
SECTION_FLAGS = ("-function-sections", "-data-sections", "-addrsig")
FILES_SHOWN = 3


def generate_objects(plan: Plan, settings: Settings, diagnostics: Diagnostics) -> list[Source]:
    full, thin = plan.partition()
    backend = Backend(plan, settings, plan.visible_names([full, *([file] for file in thin)]), diagnostics)
    objects = []
    if full:
        merged = Source(memoryview(merge(full, plan, settings.jobs, diagnostics)), settings.merged_name)
        objects += backend.compile([merged], [file.source for file in full], thin=False)
    if thin:
        sources = [file.source for file in thin]
        objects += backend.compile(sources, sources, thin=True)
    return objects


class Backend:
    def __init__(self, plan: Plan, settings: Settings, preserved: set[bytes], diagnostics: Diagnostics) -> None:
        self.settings = settings
        self.preserved = preserved
        self.diagnostics = diagnostics
        majors = (file.producer.partition(b".")[0] for file in plan.files)
        self.version = max([CURRENT_LLVM, *(int(major) for major in majors if major.isdigit())])
        self.library = find_library(settings, self.version)

    def compile(self, modules: list[Source], origins: list[Source], *, thin: bool) -> list[Source]:
        """Each object takes the name of its module."""
        try:
            with tempfile.TemporaryDirectory(prefix="ferrule-lto-") as folder:
                Path(folder, child.JOB).write_text(json.dumps(self.job(modules, thin)))
                for number, module in enumerate(modules):
                    Path(folder, f"{number}.bc").write_bytes(module.data)
                self.run_child(folder, origins)
                return [
                    Source(memoryview(Path(folder, f"{number}.o").read_bytes()), module.path, module.member)
                    for number, module in enumerate(modules)
                ]
        except OSError as error:
            raise file_error("use", error.filename or tempfile.gettempdir(), error) from error

    def job(self, modules: list[Source], thin: bool) -> dict[str, object]:
        settings = self.settings
        threads = [f"-threads={settings.jobs}"] if settings.jobs else []
        return {
            "library": self.library,
            "version": self.version,
            "thin": thin,
            "names": [f"{module} #{number}" for number, module in enumerate(modules)],  # members may share a name
            "preserved": [name.decode(errors="surrogateescape") for name in sorted(self.preserved)],
            "flags": [f"-O{settings.level}", *SECTION_FLAGS, *threads, *settings.llvm_flags],
            "cpu": settings.cpu,
            "pic": settings.position_independent,
            "cache_policy": settings.cache_policy,
            "cache": self.cache_folder() if thin else None,
        }

    def cache_folder(self) -> str | None:
        """libLTO leaves LLVM's flags out of its keys, so each set of them gets a folder of its own."""
        if not (folder := self.settings.cache_folder):
            return None
        if flags := self.settings.llvm_flags:
            folder = os.path.join(folder, hashlib.sha256(json.dumps(flags).encode()).hexdigest()[:16])
        os.makedirs(folder, exist_ok=True)
        return folder

    def run_child(self, folder: str, origins: list[Source]) -> None:
        command = [sys.executable, "-I", "-S", child.__file__, folder]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
        message = process.stderr.decode(errors="replace").strip()
        if process.returncode == child.UNUSABLE_LIBRARY:
            raise FerruleError(f"cannot use libLTO: {message}; {advice(self.settings, self.version)}")
        if process.returncode:
            names = ", ".join(map(str, origins[:FILES_SHOWN]))
            names += f" and {len(origins) - FILES_SHOWN} more" if len(origins) > FILES_SHOWN else ""
            raise FerruleError(f"{names}: libLTO failed: {message or f'status {process.returncode}'}")
        if message:
            self.diagnostics.warnings.append(f"libLTO: {message}")
