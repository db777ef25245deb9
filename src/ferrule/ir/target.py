"""The linked module's triple, data layout and assembly. The first module that states each of the first two sets it."""

from __future__ import annotations

from ferrule.core.errors import Diagnostics
from ferrule.core.names import printable
from ferrule.formats.bitcode.constants import MODULE_CODE_ASM, MODULE_CODE_DATALAYOUT, MODULE_CODE_TRIPLE
from ferrule.formats.bitcode.module import Module

SAME_ARCHITECTURE = {"amd64": "x86_64", "arm64": "aarch64", "i486": "i386", "i586": "i386", "i686": "i386"}
THUMB_MODE = b".text\n.balign 2\n.thumb\n"
ARM_MODE = b".text\n.balign 4\n.arm\n"
LIBDEVICE_LAYOUTS = (b"", b"e-i64:64-v16:16-v32:32-n16:32:64")


class Triple:
    def __init__(self, text: bytes) -> None:
        self.text = text
        architecture, vendor, system, environment = [*printable(text).split("-", 3), "", "", ""][:4]
        self.architecture = SAME_ARCHITECTURE.get(architecture, architecture)
        self.vendor = vendor or "unknown"
        self.system = system.rstrip("0123456789.") or "unknown"
        self.version = [int(part) for part in system.removeprefix(self.system).split(".") if part.isdecimal()]
        self.environment = environment.rstrip("0123456789.")

    def kind(self) -> tuple[str, ...]:
        """Triples of one kind may be linked. ARM and Thumb code mix, and so do versions of a system."""
        system = "macosx" if self.system == "macos" else self.system
        return self.architecture.replace("thumb", "arm"), self.vendor, system, self.environment

    def assembly_mode(self) -> bytes:
        if self.architecture.startswith("thumb"):
            return THUMB_MODE
        return ARM_MODE if self.architecture.startswith("arm") and not self.architecture.startswith("arm64") else b""

    def is_libdevice(self) -> bool:
        """CUDA's device library suits any NVPTX target."""
        is_generic = (self.vendor, self.system) in (("nvidia", "gpulibs"), ("unknown", "unknown"))
        return self.architecture.startswith("nvptx") and is_generic


class Target:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self.diagnostics = diagnostics
        self.triple = Triple(b"")
        self.layout = b""
        self.assembly: list[bytes] = []
        self.triple_file = self.layout_file = ""

    def add_module(self, module: Module) -> None:
        file = str(module.place.source)
        triple = Triple(b"".join(module.all_texts(MODULE_CODE_TRIPLE)[-1:]))
        layout = b"".join(module.all_texts(MODULE_CODE_DATALAYOUT)[-1:])
        if not self.layout:
            self.layout, self.layout_file = layout, file
        if not self.triple.text:
            self.triple, self.triple_file = triple, file
        is_libdevice = triple.is_libdevice() and self.triple.architecture.startswith("nvptx")
        if layout != self.layout and not (is_libdevice and layout in LIBDEVICE_LAYOUTS):
            self.warn("data layout", self.layout, self.layout_file, layout, file)
        if triple.text and triple.kind() != self.triple.kind() and not is_libdevice:
            self.warn("target triple", self.triple.text, self.triple_file, triple.text, file)
        if triple.vendor == "apple" and triple.version > self.triple.version:
            self.triple, self.triple_file = triple, file
        for text in filter(None, module.all_texts(MODULE_CODE_ASM)):
            self.assembly.append(triple.assembly_mode() + text.removesuffix(b"\n") + b"\n")

    def warn(self, subject: str, old: bytes, old_file: str, new: bytes, new_file: str) -> None:
        self.diagnostics.warnings.append(
            f"the {subject} is '{printable(old)}' in {old_file} and '{printable(new)}' in {new_file}"
        )
