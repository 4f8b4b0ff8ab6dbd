"""The ids of rows: the user's own, or `#1`, `#2`... where there are none."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, UInt32

from catvec_jax.files.records import Records

log = logging.getLogger(__name__)

HASH_COLUMN = "text_hash"
"""Beside a generated id, `audit` writes which text it was made for, so the text can be edited."""

looks_generated = re.compile(r"#[1-9][0-9]*").fullmatch
_HASH = re.compile(r"h[0-9a-f]{8}")


def row_names(ids: Sequence[str] | None, before: int, count: int) -> list[str]:
    """The ids, with a generated one for each blank. `before` rows came before these."""
    if ids is not None and all(ids):
        return list(ids)
    return [name or f"#{before + row}" for row, name in enumerate(ids or [""] * count, 1)]


def hash_cell(text_hash: int) -> str:
    """With a letter first, so that no spreadsheet takes it for a number."""
    return f"h{text_hash:08x}"


def audited_hashes(records: Records) -> UInt32[np.ndarray, " rows"]:
    """The hash that `audit` wrote beside each generated id, or 0."""
    cells = records.table.find(HASH_COLUMN) if records.table else None
    if not cells or not records.ids:
        return np.zeros(len(records), np.uint32)
    pairs = zip(records.ids, (str(cell).strip().lower() for cell in cells), strict=True)
    hashes = [int(c[1:], 16) if _HASH.fullmatch(c) and looks_generated(n) else 0 for n, c in pairs]
    return np.array(hashes, np.uint32)


def blank_ids(records: Records) -> Bool[np.ndarray, " rows"]:
    if records.ids is None:
        return np.ones(len(records), bool)
    return ~np.fromiter(map(bool, records.ids), bool, len(records))


def warn_of_repeats(ids: list[str]) -> None:
    if len(set(ids)) < len(ids):
        repeated = [(name, count) for name, count in Counter(ids).most_common() if count > 1]
        named = ", ".join(f"{name!r} ({count:,} rows)" for name, count in repeated[:5])
        log.warning(
            "Some ids are repeated: %s%s. Every row is learnt. To replace rows one by one later, "
            "give each an id of its own.",
            *(named, f" and {len(repeated) - 5:,} more" if len(repeated) > 5 else ""),
        )
