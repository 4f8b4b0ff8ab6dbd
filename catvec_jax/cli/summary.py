"""What `train` and `update` say when they are done."""

from pathlib import Path
from typing import TYPE_CHECKING

from catvec_jax.files.printable import printable

if TYPE_CHECKING:
    from catvec_jax.inference.info import Info
    from catvec_jax.inference.trained import Summary

LISTED = 20
"""The most categories of one kind that are named."""


def print_summary(summary: "Summary", dry: bool = False) -> None:
    if dry:
        print(
            f"Nothing was written. It would add {max(summary.rows - summary.replaced, 0):,} rows, "
            f"replace {summary.replaced:,} and remove {summary.forgotten:,}, and have "
            f"{summary.categories:,} categories."
        )
    else:
        _print_work(summary)
    for line in skipped_lines(summary, "It would skip" if dry else "Skipped"):
        print(line)
    # Those that look like an older category come first, since they may be misspellings.
    new = sorted(summary.new_categories, key=lambda pair: pair[1] is None)
    _print_list(
        "New categories",
        [f"{own}" if like is None else f"{own} (looks like {like})" for own, like in new],
    )
    _print_list("Renamed", [f"{old} to {name}" for old, name in summary.renamed])
    _print_list("Merged", [f"{old} into {name}" for old, name in summary.merged])
    _print_list("Removed categories", list(map(str, summary.removed)))


def skipped_lines(summary: "Summary", verb: str = "Skipped") -> list[str]:
    return [f"{verb} {count:,} rows: {reason}." for reason, count in summary.reasons.items()]


def print_outlook(info: "Info", path: Path) -> None:
    if info.unattended is not None:
        print(f"With --precision 0.95, {info.unattended:.0%} of such rows are filed unattended.")
    print(printable(f"Saved to {path}."))


def _print_work(summary: "Summary") -> None:
    learnt = (
        f"Learnt {summary.rows:,} rows ({summary.tokens:,} tokens) in {summary.seconds:.1f} s. "
    )
    print(f"{learnt if summary.rows else ''}The model has {summary.categories:,} categories.")
    if summary.uncategorised:
        print(f"{summary.uncategorised:,} of them have no category, and taught only the vectors.")
    if summary.replaced:
        print(f"They replace {summary.replaced:,} old rows with the same ids.")
    if summary.forgotten:
        print(
            f"Took out {summary.forgotten:,} rows, and the words of {summary.subtracted:,} "
            "whose texts were given. What they taught the other words is left. To remove every "
            "trace, train again without them."
        )
    if summary.columns:
        said = (
            f"{name} {weight:g}" if weight else f"{name} 0 (no help)"
            for name, weight in summary.columns
        )
        print(printable(f"The columns' weights: {', '.join(said)}."))
    if summary.validation_accuracy is not None:
        print(f"Accuracy on held-out rows: {summary.validation_accuracy:.1%}.")


def _print_list(title: str, lines: list[str]) -> None:
    if lines:
        print(f"{title}:")
    for line in lines[:LISTED]:
        print(printable(f"  {line}"))
    if len(lines) > LISTED:
        print(f"  and {len(lines) - LISTED:,} more. --json lists them all.")
