"""Symbol names as people read them."""

from __future__ import annotations

LONGEST_COMPARED = 400  # similarity takes time that is quadratic in the length


def printable(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def demangle(name: bytes) -> str:
    """Return a C++ or Rust name as it was written in the source, and any other name as it is."""
    import pycxxfilt

    text = printable(name)
    try:
        return (pycxxfilt.demangle(text) if text.startswith(("?", "_Z", "__Z", "_R")) else None) or text
    except ValueError:
        return text


def unqualified_function(name: bytes) -> str:
    """Return `a::f` for the mangled name of `int a::f(char)`, and a plain name as it is."""
    return demangle(name).split("(")[0].rsplit(" ", 1)[-1]


def nearest_name(wanted: bytes, defined: list[bytes]) -> bytes | None:
    """Find the name that was probably meant: another case, linkage or signature, or a slip of the keyboard."""
    import difflib

    function = unqualified_function(wanted)
    last_word = function.rsplit("::", 1)[-1].encode()
    lowered = wanted.lower()
    for name in defined:
        if len(name) == len(wanted) and name.lower() == lowered:
            return name
    if last_word:
        for name in defined:
            if last_word in name and unqualified_function(name) == function:
                return name
    if len(wanted) > LONGEST_COMPARED:
        return None
    # One slip leaves either the first or the last half of a name as it was.
    head, tail = wanted[: (len(wanted) - 1) // 2], wanted[len(wanted) // 2 + 1 :]
    near = [
        name for name in defined if abs(len(name) - len(wanted)) < 2 and (name.startswith(head) or name.endswith(tail))
    ]
    cutoff = max(1 - 2.01 / len(wanted), 0.75) if wanted else 1
    matches = difflib.get_close_matches(wanted, near, n=1, cutoff=cutoff)
    return matches[0] if matches else None
