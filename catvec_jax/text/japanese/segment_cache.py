"""Word lengths from earlier runs, kept under a hash of the text and never the text itself."""

import hashlib
import logging
import sqlite3
from array import array
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from catvec_jax.files.cache import cache_dir

log = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20
"""A cache that has grown past this starts again empty."""
_QUERY = 500
"""Keys looked up at once. Some builds of SQLite allow only 999 parameters."""
_TABLE = "CREATE TABLE IF NOT EXISTS words (key BLOB PRIMARY KEY, lengths BLOB) WITHOUT ROWID"

Lengths = list[list[int]]


def cached(compute: Callable[[Sequence[str]], Lengths], runs: Sequence[str], tag: str) -> Lengths:
    """`compute(runs)`, asking it only for runs not seen before under the same `tag`."""
    keys = [hashlib.blake2b(f"{tag}\0{run}".encode(), digest_size=16).digest() for run in runs]
    stored = _load(keys)
    lengths = [_unpack(stored.get(key)) for key in keys]
    missing = [i for i, run in enumerate(runs) if sum(lengths[i]) != len(run)]
    if missing:
        for i, found in zip(missing, compute([runs[i] for i in missing]), strict=True):
            lengths[i] = found
        rows = sorted((keys[i], array("H", lengths[i]).tobytes()) for i in missing)
        _try(lambda database: database.executemany("REPLACE INTO words VALUES (?, ?)", rows))
    return lengths


def _unpack(value: object) -> list[int]:
    return array("H", value).tolist() if isinstance(value, bytes) and len(value) % 2 == 0 else []


def _load(keys: list[bytes]) -> dict[bytes, bytes]:
    stored: dict[bytes, bytes] = {}

    def look_up(database: sqlite3.Connection) -> None:
        for start in range(0, len(keys), _QUERY):
            part = keys[start : start + _QUERY]
            query = f"SELECT key, lengths FROM words WHERE key IN ({','.join('?' * len(part))})"
            stored.update(database.execute(query, part))

    _try(look_up)
    return stored


def _try(transaction: Callable[[sqlite3.Connection], object]) -> None:
    """Run a transaction whose failure only costs time."""
    path = cache_dir() / "japanese-1.sqlite"
    try:
        if path.exists() and path.stat().st_size > MAX_BYTES:
            path.unlink()
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=2)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_TABLE)
            transaction(database)
    except (OSError, sqlite3.Error) as error:
        log.debug("The cache %s cannot be used: %s", path, error)
        if type(error) is sqlite3.DatabaseError:  # damaged, rather than busy or read-only
            with suppress(OSError):
                path.unlink()
