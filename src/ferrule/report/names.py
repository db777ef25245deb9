"""Symbol names for reports."""

from __future__ import annotations

from ferrule.core.names import demangle

IMPORT_PREFIXES = {b"__imp_": "import of ", b".refptr.": "pointer to "}
IMPORT_STARTS = tuple(IMPORT_PREFIXES)
# Rust's older mangling is C++'s, with escapes for punctuation and a last part that is `h` and 16 digits.
RUST_HASH_SIZE = len("::h") + 16
RUST_ESCAPES = {"$LT$": "<", "$GT$": ">", "$RF$": "&", "$BP$": "*", "$LP$": "(", "$RP$": ")", "$C$": ",", "..": "::"}


def readable(name: bytes, prefix: bytes = b"") -> str:
    """Return a name as the source has it. `prefix` is what the platform puts before such names."""
    if name.startswith(IMPORT_STARTS):
        start = next(each for each in IMPORT_PREFIXES if name.startswith(each))
        rest = name.removeprefix(start)
        return IMPORT_PREFIXES[start] + demangle(rest.removeprefix(prefix))
    if prefix and not name.startswith((b"_Z", b"_R")):
        name = name.removeprefix(prefix)
    text = demangle(name)
    if text[-RUST_HASH_SIZE:].startswith("::h") and name.endswith(f"17{text[2 - RUST_HASH_SIZE :]}E".encode()):
        return from_legacy_rust(text[:-RUST_HASH_SIZE])
    return text


def from_legacy_rust(text: str) -> str:
    import re

    text = re.sub(r"(^|::)_\$", r"\1$", text)
    for escape, meaning in RUST_ESCAPES.items():
        text = text.replace(escape, meaning)
    return re.sub(r"\$u([0-9a-f]{2})\$", lambda found: chr(int(found[1], 16)), text)
