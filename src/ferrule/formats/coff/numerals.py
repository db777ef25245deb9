"""Numbers, as Microsoft's flags and .def files write them."""


def parse_ordinal(text: str) -> int:
    if (ordinal := parse_number(text, 16)) == 0:
        raise ValueError("ordinals start at 1")
    return ordinal


def parse_version(text: str) -> tuple[int, int]:
    major, _, minor = text.partition(".")
    return parse_number(major, 16, base=10), parse_number(minor or "0", 16, base=10)


def parse_number(text: str, bits: int, base: int = 0) -> int:
    """Read a number in C's notation, as Microsoft's tools do. Raises ValueError."""
    is_octal = base == 0 and text.startswith("0") and text.isdigit()
    try:
        value = int(text, 8 if is_octal else base)
    except ValueError:
        raise ValueError(f"'{text}' is not a number") from None
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{text} does not fit in {bits} bits")
    return value
