"""What a run of the kit found."""

from dataclasses import dataclass, field
from typing import NamedTuple

from catvec_reference import PAD
from catvec_reference.conform.cases import Case
from catvec_reference.conform.nested import flatten, plain
from catvec_reference.conform.protocol import OPERATIONS


class Failure(NamedTuple):
    """A case, and what was wrong with its result."""

    case: Case
    fault: str

    def __str__(self) -> str:
        lines = [f"FAILED {self.case.name}", f"  {self.fault}"]
        for name, argument in self.case.arguments.items():
            if name == "config":
                lines.append(f"    {argument}")
            elif name not in ("params", "state", "tree", "words", "lengths"):
                lines += [
                    f"    {path} = {plain(value)}".replace(str(PAD), "PAD")
                    for path, value in flatten(argument, name).items()
                    if value is not None and "/tree/" not in path
                ]
        return "\n".join(lines)


@dataclass
class Report:
    """Every case, under its outcome."""

    passed: list[Case] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    not_checked: list[Case] = field(default_factory=list)
    smallest: dict[str, Failure] = field(default_factory=dict)
    """For each operation that failed, its first failure, shrunk where it could be run again."""

    @property
    def ok(self) -> bool:
        """Whether something was checked, and nothing failed."""
        return bool(self.passed) and not self.failed

    def __str__(self) -> str:
        failed = [failure.case for failure in self.failed]
        lines = [f"{failure}\n" for failure in self.smallest.values()]
        lines.append(f"{'operation':<13} {'passed':>7} {'failed':>7} {'not checked':>12}")
        for operation in OPERATIONS:
            good, bad, left = (
                sum(case.operation == operation for case in cases)
                for cases in (self.passed, failed, self.not_checked)
            )
            if good or bad or left:
                lines.append(f"{operation:<13} {good:>7} {bad:>7} {left:>12}")
        for title, cases, others in (
            ("Always failed", failed, self.passed),
            ("Never checked", self.not_checked, self.passed + failed),
        ):
            if names := _only_in(cases, others):
                lines.append(f"{title}: {', '.join(names)}")
        verdict = "OK" if self.ok else "FAILED" if failed else "NOTHING CHECKED"
        counts = f"{len(self.passed)} passed, {len(failed)} failed, {len(self.not_checked)}"
        return "\n".join([*lines, f"{verdict}: {counts} not checked"])


def _only_in(cases: list[Case], others: list[Case]) -> list[str]:
    """The operations, models, layers and so on that are named by `cases` and by no other."""

    def parts(some: list[Case]) -> dict[str, None]:
        return dict.fromkeys(part for case in some for part in case.name.split("/")[:-1])

    elsewhere = parts(others)
    return [part for part in parts(cases) if part not in elsewhere] if others else []
