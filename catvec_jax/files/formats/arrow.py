"""Arrow columns as Python values, with or without pandas installed."""

from contextlib import suppress
from typing import Any


def to_cells(array: Any) -> list[Any]:
    """The values of an array. Times that are too fine or too far for Python become text."""
    import pyarrow as pa

    # By way of text, a float32 0.1 becomes 0.1 and not 0.10000000149.
    if pa.types.is_float32(array.type):
        array = array.cast(pa.string()).cast(pa.float64())
    cells = None
    if "time64[ns]" not in str(array.type):  # Arrow would drop the last digits
        with suppress(ValueError, OverflowError):
            cells = array.to_pylist()
    if cells is None:
        cells = array.cast(_times_as_text(array.type)).to_pylist()
    return list(map(_as_dict, cells)) if pa.types.is_map(array.type) else cells


def _as_dict(pairs: list[tuple[Any, Any]] | None) -> Any:
    """A map as a dict, unless it repeats a key."""
    with suppress(TypeError):
        if pairs is not None and len(found := dict(pairs)) == len(pairs):
            return found
    return pairs


def _times_as_text(kind: Any) -> Any:
    """The type `kind`, with strings in place of dates and times, at any depth."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(*(_times_as_text(t) for t in (kind.key_type, kind.item_type)))
    if hasattr(kind, "value_type"):
        inner = _times_as_text(kind.value_type)
        return inner if pa.types.is_dictionary(kind) else pa.large_list(inner)
    return pa.string() if pa.types.is_temporal(kind) else kind
