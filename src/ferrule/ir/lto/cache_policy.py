"""How to prune ThinLTO's cache, written as for lld: `prune_after=24h:cache_size_bytes=2g`."""

from __future__ import annotations

SECONDS = {"s": 1, "m": 60, "h": 3600}
BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
# For each key: the units that may follow its number, and its default. A limit of zero is no limit.
KEYS = {
    "prune_interval": (SECONDS, 20 * 60),
    "prune_after": (SECONDS, 7 * 24 * 3600),
    "cache_size": ({"%": 1}, 75),
    "cache_size_bytes": (BYTES, 0),
    "cache_size_files": ({"": 1}, 1_000_000),
}
DEFAULT_POLICY = {key: default for key, (_, default) in KEYS.items()}


def parse_cache_policy(text: str) -> dict[str, int]:
    """Return the value of each key that is given, or raise ValueError."""
    policy = {}
    for setting in text.lower().split(":"):
        key, _, value = setting.partition("=")
        if key not in KEYS:
            raise ValueError(f"expected one of {', '.join(KEYS)}")
        units, unit = KEYS[key][0], value.lstrip("0123456789")
        if unit == value or unit not in units:
            raise ValueError(f"{setting} has no number, or the wrong unit")
        policy[key] = int(value.removesuffix(unit)) * units[unit]
    if policy.get("cache_size", 0) > 100:
        raise ValueError("the cache cannot take more than 100% of the space")
    return policy
