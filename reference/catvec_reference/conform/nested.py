"""Walking the nested tuples and mappings of arrays that operations take and give."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    """The same structure, with `function` applied to each array."""
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if hasattr(value, "_fields"):
        return type(value)(*(map_arrays(function, item) for item in value))
    return value


def cast(value: Any, dtype: str) -> Any:
    """A copy with its floats in `dtype` and its integers in int32."""
    return map_arrays(lambda a: a.astype(dtype if a.dtype.kind == "f" else np.int32), value)


def flatten(value: Any, path: str) -> dict[str, Any]:
    """The leaves of nested mappings, under paths such as `update/params/word`."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if not isinstance(value, Mapping):
        return {path: value}
    branches = (flatten(item, f"{path}/{key}") for key, item in value.items())
    return {name: leaf for branch in branches for name, leaf in branch.items()}


def plain(value: Any) -> Any:
    """The same data in the types that JSON has."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
