"""ThinLTO's cache folder. libLTO fills it, but cannot be given every policy, so it is pruned here.

Several links may use the folder at once, so any entry may vanish at any time.
"""

from __future__ import annotations

import os
import time

from ferrule.ir.lto.cache_policy import DEFAULT_POLICY

ENTRY_PREFIXES = ("llvmcache-", "Thin-")  # the second is what a killed link leaves behind
LAST_PRUNED = "llvmcache.timestamp"
RECEIPT_PREFIX = ".ferrule-receipt-"
WORK_PREFIX = ".ferrule-lto-"  # of the folder of a link that is running, or was killed
LONGEST_LINK = 24 * 3600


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
    remove_leftovers(folder, with_receipts=count < len(entries))


def remove_leftovers(folder: str, *, with_receipts: bool) -> None:
    """A receipt is only a short cut, so all go when any entry does."""
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        try:
            if name.startswith(WORK_PREFIX) and time.time() - os.path.getmtime(path) > LONGEST_LINK:
                remove_work_folder(path)
            elif name.startswith(RECEIPT_PREFIX) and with_receipts:
                os.unlink(path)
        except OSError:
            pass  # another link got there first, or it is another user's


def remove_work_folder(folder: str) -> None:
    """It must not be a link, which would lead out of the cache."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for name in os.listdir(descriptor):
            os.unlink(name, dir_fd=descriptor)
    finally:
        os.close(descriptor)
    os.rmdir(folder)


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
