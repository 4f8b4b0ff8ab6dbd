"""Driving an implementation through the cases."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from catvec_reference.conform import compare, samplers
from catvec_reference.conform.cases import Case, Selection, generate
from catvec_reference.conform.nested import cast
from catvec_reference.conform.protocol import DTYPES, SAMPLERS, UsageError
from catvec_reference.conform.report import Failure, Report
from catvec_reference.conform.shrink import shrink

logger = logging.getLogger(__name__)


def check(implementation: Any, cases: Iterable[Case] | None = None) -> Report:
    """Run the cases, by default the quick selection, and shrink each operation's first failure."""
    dtype = dtype_name(getattr(implementation, "dtype", "float32"))

    def try_case(case: Case) -> str | None:
        operation = getattr(implementation, case.operation, None)
        if operation is None:
            raise NotImplementedError
        try:
            result = operation(*cast(case.arguments, dtype).values())
        except NotImplementedError:
            raise
        except Exception as error:
            logger.debug("%s raised", case.name, exc_info=True)
            return f"{case.operation} raised {type(error).__name__}: {error}"
        return judge(case, result, dtype)

    def try_smaller(case: Case) -> str | None:
        try:
            return try_case(case)
        except NotImplementedError:
            return None

    report = tally(generate() if cases is None else cases, try_case)
    for name, failure in report.smallest.items():
        report.smallest[name] = Failure(*shrink(*failure, try_smaller))
    return report


def assert_conforms(implementation: Any, **selection: Any) -> Report:
    """For pytest: fail with the report unless it is `ok`. The keywords are `Selection`'s."""
    __tracebackhide__ = True
    report = check(implementation, generate(Selection(**selection)))
    if not report.ok:
        raise AssertionError(f"The implementation does not conform.\n\n{report}")
    return report


def tally(cases: Iterable[Case], try_case: Callable[[Case], str | None]) -> Report:
    """Sort the cases by what `try_case` does: gives a fault, none, or `NotImplementedError`."""
    report, cases = Report(), list(cases)
    for done, case in enumerate(cases):
        if done and done % 200 == 0:
            logger.info("%d of %d cases, %d failed", done, len(cases), len(report.failed))
        try:
            fault = try_case(case)
        except NotImplementedError:
            report.not_checked.append(case)
            continue
        if fault is None:
            report.passed.append(case)
        else:
            report.failed.append(Failure(case, fault))
            report.smallest.setdefault(case.operation, report.failed[-1])
    return report


def judge(case: Case, result: Any, dtype: str) -> str | None:
    """What is wrong with a case's result, if anything."""
    if case.operation in SAMPLERS:
        return samplers.mismatch(case, result)
    return compare.mismatch(case, result, dtype)


def dtype_name(dtype: Any) -> str:
    """The name of a float type that is precise enough to tell rounding from a bug."""
    for name in DTYPES:
        if np.dtype(name) == dtype:
            return name
    raise UsageError(f"The dtype is {dtype!r}. Run the checks in 'float32' or 'float64'.")
