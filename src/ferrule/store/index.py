"""The index: an SQLite copy of the packs' lists of contents.

It holds nothing of its own. Whoever finds it behind the packs brings it up to date, whoever finds it broken starts it
anew, and a process that cannot write it, as on a full disk, keeps its own in memory.
"""

import os
import sqlite3
import threading
from contextlib import suppress
from typing import Any

from ferrule.store.damage import DamageError
from ferrule.store.packs import REMOVED, Contents, Group, Key, Packs, Place, StoredObject

PLACE = "pack, at, length, checksum"
TABLES = {
    "packs": "number INTEGER PRIMARY KEY, state",
    "objects": f"id, pool, kind, size, first_new, end, base, chain, name, {PLACE}, UNIQUE (id, pool)",
    "groups": f"pool, first, end, live, memory, {PLACE}, PRIMARY KEY (pool, first)",
    "keys": "key PRIMARY KEY, id, time, envelope, pack",
}
INDEXES = {"by_name": "objects (name)", "by_block": "objects (pool, first_new) WHERE end > first_new"}
LAYOUT = 2  # an index with other tables is started anew
IN_MEMORY = ":memory:"
SOUND = 0
REPLACED = 1
UNREADABLE = 2
WAIT_SECONDS = 600
PLACE_FIELDS = len(Place._fields)


class Index:
    def __init__(self, path: str, packs: Packs) -> None:
        self.path = path
        self.packs = packs
        self.lock = threading.RLock()
        self.database: sqlite3.Connection | None = None
        self.states: dict[int, int] = {}

    def connect(self, path: str) -> sqlite3.Connection:
        self.database = sqlite3.connect(path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        if self.database.execute("PRAGMA user_version").fetchone() != (LAYOUT,):
            make_tables(self.database)
        return self.database

    def discard(self) -> None:
        with self.lock, suppress(FileNotFoundError):
            self.close()
            self.states = {}
            os.unlink(self.path)

    def move(self, path: str) -> None:
        with self.lock:
            self.close()
            self.path = path
            self.refresh(anew=True)

    def close(self) -> None:
        with self.lock:
            if self.database:
                self.database.close()
            self.database = None

    def refresh(self, *, anew: bool = False) -> None:
        """Catch up with the packs, or read them all again."""
        with self.lock:
            try:
                self.update(self.database or self.connect(self.path), anew)
            except sqlite3.DatabaseError as error:
                self.fall_back(error)

    def fall_back(self, error: sqlite3.DatabaseError) -> None:
        self.close()
        if not isinstance(error, sqlite3.OperationalError) or error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
            with suppress(OSError):
                os.unlink(self.path)
        self.update(self.connect(IN_MEMORY), anew=True)

    def update(self, database: sqlite3.Connection, anew: bool) -> None:
        states = dict(database.execute("SELECT * FROM packs"))
        if anew or list(states) != self.packs.numbers():
            with database:
                database.execute("BEGIN IMMEDIATE")
                self.enter_packs(database, anew)
            states = dict(database.execute("SELECT * FROM packs"))
        self.states = states

    def enter_packs(self, database: sqlite3.Connection, anew: bool) -> None:
        present = self.packs.numbers()
        if not anew:
            (last,) = database.execute("SELECT coalesce(max(number), -1) FROM packs").fetchone()
            self.enter_each(database, [number for number in present if number > last])
            states = dict(database.execute("SELECT * FROM packs"))
            gone = states.keys() - present
            if states.keys() >= set(present) and all(states[number] == REPLACED for number in gone):
                database.executemany("DELETE FROM packs WHERE number = ?", [(number,) for number in gone])
                return
        for name in TABLES:
            database.execute(f"DELETE FROM {name}")
        self.enter_each(database, present)

    def enter_each(self, database: sqlite3.Connection, numbers: list[int]) -> None:
        for number in numbers:
            try:
                self.enter(database, number, self.packs.contents(number))
            except (DamageError, FileNotFoundError):
                database.execute("INSERT INTO packs VALUES (?, ?)", (number, UNREADABLE))

    def enter(self, database: sqlite3.Connection, number: int, contents: Contents) -> None:
        if contents.replaces:
            replaced = number_list(contents.replaces)
            database.execute(f"UPDATE packs SET state = ? WHERE number IN {replaced}", (REPLACED,))
            for name in ("objects", "groups", "keys"):
                database.execute(f"DELETE FROM {name} WHERE pack IN {replaced}")
        database.execute("INSERT INTO packs VALUES (?, ?)", (number, SOUND))
        tables: dict[str, list[tuple[object, ...]]] = {
            "objects": [(*record[:-1], *record.place) for record in contents.objects],
            "groups": [(*group[:-1], *group.place) for group in contents.groups],
            "keys": list(contents.keys),
        }
        for name, rows in tables.items():
            if rows:
                database.executemany(f"INSERT OR REPLACE INTO {name} VALUES ({','.join('?' * len(rows[0]))})", rows)

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.lock:
            assert self.database, "the index must be refreshed first"
            try:
                return self.database.execute(query, values).fetchall()
            except sqlite3.DatabaseError as error:
                self.fall_back(error)
                return self.database.execute(query, values).fetchall()

    def packs_that_are(self, state: int) -> list[int]:
        return [number for number, found in self.states.items() if found == state]

    def objects(self, clause: str = "", *values: object) -> list[StoredObject]:
        rows = self.rows(f"SELECT * FROM objects {clause}", *values)
        return [StoredObject._make([*row[:-PLACE_FIELDS], Place(*row[-PLACE_FIELDS:])]) for row in rows]

    def first_object(self, clause: str, *values: object) -> StoredObject | None:
        return next(iter(self.objects(f"{clause} LIMIT 1", *values)), None)

    def find(self, id: bytes) -> StoredObject | None:
        return self.first_object("WHERE id = ? ORDER BY rowid DESC", id)

    def find_in_pool(self, id: bytes, pool: int) -> StoredObject | None:
        return self.first_object("WHERE id = ? AND pool = ?", id, pool)

    def latest_named(self, name: int, pool: int) -> StoredObject | None:
        return self.first_object("WHERE name = ? AND +pool = ? ORDER BY rowid DESC", name, pool)

    def bringer_of(self, pool: int, block: int) -> StoredObject | None:
        clause = "WHERE pool = ? AND first_new <= ? AND end > first_new ORDER BY first_new DESC"
        return self.first_object(clause, pool, block)

    def groups(self, clause: str = "", *values: object) -> list[Group]:
        rows = self.rows(f"SELECT * FROM groups {clause}", *values)
        return [Group._make([*row[:-PLACE_FIELDS], Place(*row[-PLACE_FIELDS:])]) for row in rows]

    def groups_of(self, pool: int) -> list[Group]:
        return self.groups("WHERE pool = ? ORDER BY first", pool)

    def group_holding(self, pool: int, block: int) -> Group | None:
        found = self.groups("WHERE pool = ? AND first <= ? ORDER BY first DESC LIMIT 1", pool, block)
        return found[0] if found and block < found[0].end else None

    def key_rows(self, clause: str, *values: object) -> list[Key]:
        return [Key(*row) for row in self.rows(f"SELECT * FROM keys {clause}", *values)]

    def stored_keys(self) -> list[Key]:
        return self.key_rows("WHERE id != ?", REMOVED)

    def find_key(self, key: str) -> Key | None:
        return next(iter(self.key_rows("WHERE key = ? AND id != ?", key, REMOVED)), None)

    def key_count(self) -> int:
        return int(self.rows("SELECT count(*) FROM keys WHERE id != ?", REMOVED)[0][0])

    def oldest_use(self) -> float | None:
        oldest: float | None = self.rows("SELECT min(time) FROM keys WHERE id != ?", REMOVED)[0][0]
        return oldest


def make_tables(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA page_size = 1024")
    database.execute("PRAGMA auto_vacuum = FULL")
    with database:
        database.execute("BEGIN IMMEDIATE")
        if database.execute("PRAGMA user_version").fetchone() == (LAYOUT,):
            return  # another process was quicker
        for name, columns in TABLES.items():
            database.execute(f"DROP TABLE IF EXISTS {name}")
            database.execute(f"CREATE TABLE {name} ({columns}) {'WITHOUT ROWID' * (name == 'keys')}")
        for name, columns in INDEXES.items():
            database.execute(f"CREATE INDEX {name} ON {columns}")
        database.execute(f"PRAGMA user_version = {LAYOUT}")


def number_list(numbers: list[int]) -> str:
    return f"({','.join(f'{number:d}' for number in numbers)})"
