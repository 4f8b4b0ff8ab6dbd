"""The errors that catvec raises on purpose."""

import difflib
from collections.abc import Iterable
from numbers import Integral
from typing import Any


class CatvecError(ValueError):
    """Input that cannot be used. The message names the value, the place and the remedy."""


class DivergedError(CatvecError):
    """Training produced numbers that are not finite."""


def not_one_of(kind: str, value: object, known: Iterable[object], most: int = 40) -> CatvecError:
    """An error for a name that does not exist, with those that do and the closest of them."""
    names = [str(name) for name in known]
    closest = difflib.get_close_matches(str(value), names, n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    listed = ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")
    return CatvecError(f"There is no {kind} {value!r}.{hint} Choose from: {listed or 'nothing'}.")


def require_whole(least: int = 1, /, **values: Any) -> None:
    """Each value must be a whole number from `least`, or `None`."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= least):
            raise CatvecError(f"{name} is {value!r}. Give a whole number from {least}.")
