"""Check any implementation against the reference. See docs/conformance.md."""

from catvec_reference.conform.cases import Case, Selection, generate
from catvec_reference.conform.protocol import Reference, UsageError
from catvec_reference.conform.report import Report
from catvec_reference.conform.runner import assert_conforms, check

__all__ = [
    "Case", "Reference", "Report", "Selection", "UsageError", "assert_conforms", "check",
    "generate",
]  # fmt: skip
