"""ThinLTO's cache folder. libLTO fills it, but cannot be given every policy, so it is pruned here.

Several links may use the folder at once, so any entry may vanish at any time.
"""

from __future__ import annotations

import os
import time

from ferrule.ir.lto.cache_policy import DEFAULT_POLICY

ENTRY_PREFIXES = ("llvmcache-", "Thin-")  # the second is what a killed link leaves behind
LAST_PRUNED = "llvmcache.timestamp"


def entries_by_inode(folder: str) -> dict[int, str]:
    with os.scandir(folder) as entries:
        return {entry.inode(): entry.path for entry in entries if entry.name.startswith(ENTRY_PREFIXES)}


def claim_pruning(folder: str, given: dict[str, int]) -> bool:
    """Tell whether it is this link's turn. This comes first, since libLTO prunes a folder that has no marker."""
    interval, marker = (DEFAULT_POLICY | given)["prune_interval"], os.path.join(folder, LAST_PRUNED)
    if interval and os.path.exists(marker) and time.time() - os.path.getmtime(marker) < interval:
        return False
    with open(marker, "wb"):
        return True


def prune(folder: str, given: dict[str, int]) -> None:
    """Remove what has expired, and then what has gone unused for longest."""
    policy, now = DEFAULT_POLICY | given, time.time()
    entries = sorted(list_entries(folder))
    count, total = len(entries), sum(size for _, size, _ in entries)
    most_files, most_bytes = policy["cache_size_files"] or count, size_limit(folder, policy, total)
    for used, size, path in entries:
        if count > most_files or total > most_bytes or 0 < policy["prune_after"] < now - used:
            count, total = count - 1, total - size
            try:
                os.unlink(path)
            except FileNotFoundError:
                pass


def list_entries(folder: str) -> list[tuple[float, int, str]]:
    """Return the time of each one's last use, its size and its path."""
    entries = []
    for name in os.listdir(folder):
        if name.startswith(ENTRY_PREFIXES):
            try:
                status = os.stat(path := os.path.join(folder, name))
            except FileNotFoundError:
                continue
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    return entries


def size_limit(folder: str, policy: dict[str, int], size: int) -> int:
    disk = os.statvfs(folder)
    share = (size + disk.f_bavail * disk.f_frsize) * (policy["cache_size"] or 100) // 100
    return min(share, policy["cache_size_bytes"] or share)
