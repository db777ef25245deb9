"""How to prune ThinLTO's cache, written as for lld: `prune_after=24h:cache_size_bytes=2g`."""

from __future__ import annotations

SECONDS = {"s": 1, "m": 60, "h": 3600}
BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
MEGABYTE = 1 << 20
LARGEST = (1 << 31) - 1
# For each key: the end of the name of libLTO's setter, the units that may follow the number, and the setter's unit.
KEYS = {
    "prune_interval": ("cache_pruning_interval", SECONDS, 1),
    "prune_after": ("cache_entry_expiration", SECONDS, 1),
    "cache_size": ("final_cache_size_relative_to_available_space", {"%": 1}, 1),
    "cache_size_bytes": ("cache_size_megabytes", BYTES, MEGABYTE),
    "cache_size_files": ("cache_size_files", {"": 1}, 1),
}


def parse_cache_policy(text: str) -> dict[str, int]:
    """Return the value for each setter, or raise ValueError."""
    policy = {}
    for setting in text.lower().split(":"):
        key, _, value = setting.partition("=")
        if key not in KEYS:
            raise ValueError(f"expected one of {', '.join(KEYS)}")
        setter, units, divisor = KEYS[key]
        unit = value.lstrip("0123456789")
        if unit == value or unit not in units:
            raise ValueError(f"{setting} has no number, or the wrong unit")
        amount = int(value.removesuffix(unit)) * units[unit]
        policy[setter] = min(-(-amount // divisor), LARGEST)
    return policy
