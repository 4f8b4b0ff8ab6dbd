"""Whether a numeric result agrees with the reference, and where it does not."""

from typing import Any

import numpy as np

from catvec_reference.conform.cases import Case
from catvec_reference.conform.nested import cast, flatten
from catvec_reference.conform.protocol import Reference
from catvec_reference.conform.tolerances import tolerance


def expectation(case: Case, dtype: str) -> tuple[Any, Any]:
    """The reference's result, and its tolerances for an implementation that works in `dtype`."""
    arguments = cast(case.arguments, "float64")
    expected = getattr(Reference(), case.operation)(*arguments.values())
    return expected, tolerance(case.operation, arguments, dtype)


def mismatch(case: Case, result: Any, dtype: str) -> str | None:
    """What is wrong with a case's result, if anything."""
    return difference(case.operation, result, *expectation(case, dtype))


def difference(what: str, result: Any, wanted: Any, limits: Any) -> str | None:
    """Describe the worst number of the first array that is out of tolerance, if there is one."""
    expected, allowed, got = (flatten(value, what) for value in (wanted, limits, result))
    for path in expected:
        if path not in got:
            return f"{path} is missing. The result has: {', '.join(got) or 'nothing'}."
        want, limit = np.asarray(expected[path]), np.asarray(allowed[path])
        try:
            have = np.asarray(got[path], np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            return f"{path} is not an array of numbers: {error}"
        if have.shape != want.shape:
            return f"{path} has the shape {have.shape}, expected {want.shape}."
        excess = np.where(
            np.isfinite(have) & np.isfinite(want), np.abs(have - want) - limit, np.inf
        )
        if (excess > 0).any():
            at = np.unravel_index(excess.argmax(), excess.shape)
            place = "".join(f", {axis} {i}" for axis, i in zip(("row", "column"), at, strict=False))
            return (
                f"{path}{place}: got {have[at]:.9g}, expected {want[at]:.9g},"
                f" tolerance {limit[at]:.2g}"
            )
    return None
