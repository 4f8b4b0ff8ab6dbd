"""The commands that judge a model or its data: `info`, `evaluate` and `audit`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import catvec_jax
from catvec_jax.cli import options as o
from catvec_jax.cli.cluster import use_every_core
from catvec_jax.cli.options import option
from catvec_jax.cli.terminal import print_json, print_table, watching
from catvec_jax.files.columns import Columns, split_options
from catvec_jax.files.printable import printable

if TYPE_CHECKING:
    from catvec_jax.analysis.audit import Finding
    from catvec_jax.files.records import Records
    from catvec_jax.files.table import Table

Show = Annotated[int, option("Rows to show of each table. --json has them all.", min=1)]


def info(model: o.ModelPath, json: o.Json = False) -> None:
    """Say what a model is, what it reads and how well it did on held-out rows."""
    from catvec_jax.storage.folder import size_of

    facts = catvec_jax.load(model).info()._asdict() | {"bytes": size_of(model)}
    if json:
        return print_json(facts)
    for name, value in facts.items():
        if value is not None and value != []:
            print(printable(f"{name.replace('_', ' '):<18} {_fact(value)}"))


def _fact(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.1%}"
    return ", ".join(value) if isinstance(value, list) else value


@o.takes("text", "category", "category_separator", "lang", *o.FILE)
def evaluate(
    model: o.ModelPath,
    data: o.Data,
    precision: o.Precision = None,
    threshold: o.Threshold = None,
    against: Annotated[
        Path | None, option("A second model, to compare with by category.", metavar="MODEL")
    ] = None,
    show: Show = 10,
    json: o.Json = False,
    **given: Any,
) -> None:
    """Score a model on labelled rows."""
    first, second = catvec_jax.load(model), against and catvec_jax.load(against)
    blocks: Any = first.read(data, labelled=True, **given)
    blocks = list(blocks) if second else blocks
    scores = first.evaluate(blocks, precision=precision, threshold=threshold)
    other = None
    if second:
        tables: Any = [records.table for records in blocks]  # the input may be a pipe
        other = second.evaluate(tables, **given)
    differences = scores.compare(other) if other else []
    if json:
        more = {"against": {"accuracy": other.accuracy, "categories": differences}} if other else {}
        print_json(scores.as_dict() | more)
        return
    _print_scores(scores, first.several, show)
    if other:
        _print_comparison(scores, other, str(against), show)


@o.takes(*o.COLUMNS, *o.FILE, "correspondence", "pretrained", "tree", "tokenizer", "seed")
def audit(
    data: o.Data,
    output: Annotated[Path, option("Every row, the most suspect first.", None, "--output", "-o")],
    show: Show = 10,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
    **given: Any,
) -> None:
    """Find rows that are probably filed wrongly, and categories that cannot be told apart."""
    from catvec_jax.files.records import read_records
    from catvec_jax.files.writing import check_output, write_tables

    use_every_core()
    check_output(output, data)
    reading, _ = split_options(given)
    blocks = list(read_records(data, need_category=True, **reading))
    with watching(verbose, quiet) as control:
        found = catvec_jax.audit(blocks, control=control, **given)
    rows = write_tables(_audited(blocks, found.findings, Columns().named(given)), output)
    suspects = sum(finding.suspicion >= 0.99 for finding in found.findings)
    if json:
        print_json(
            {
                "rows": rows,
                "suspects": suspects,
                "accuracy": found.accuracy,
                "overlaps": found.overlaps,
            }
        )
    if json or quiet:
        return
    print(f"Wrote {rows:,} rows. The first {suspects:,} have a suspicion of 0.99 or more.")
    if found.overlaps:
        header = ("category", "and", "rows", "confused")
        print_table("Categories that cannot be told apart", header, found.overlaps[:show])


def _audited(
    blocks: list["Records"], findings: list["Finding"], columns: Columns
) -> Iterator["Table"]:
    """Rows with no id get those that `train` would give them, for `update` to find."""
    import numpy as np

    from catvec_jax.files.table import Table
    from catvec_jax.text.ids import HASH_COLUMN, blank_ids, hash_cell

    table = Table.concatenate(records.table for records in blocks if records.table)
    table = table.take(finding.row for finding in findings)
    ids: dict[str, list[Any]] = {}
    if any(blank_ids(records).any() for records in blocks):
        names, hashes = [one.id for one in findings], [hash_cell(one.text_hash) for one in findings]
        blank = np.concatenate(list(map(blank_ids, blocks)))[[one.row for one in findings]]
        ids[HASH_COLUMN] = [cell if own else None for cell, own in zip(hashes, blank, strict=True)]
        if table.find(columns.id or "id") is None:
            ids = {"id": names, **ids}
        else:
            table = table.with_cells({columns.id or "id": names})
    yield table.with_columns(
        ids
        | {
            "suggested": [columns.cell(finding.suggested) for finding in findings],
            "confidence": [round(finding.confidence, 4) for finding in findings],
            "suspicion": [round(finding.suspicion, 4) for finding in findings],
        }
    )


def _print_scores(scores: "catvec_jax.Evaluation", several: bool, show: int) -> None:
    names = ["rows", "accuracy", "top5", "macro_f1", "ece"]
    names += ["precision", "recall"] * several + ["skipped"] * bool(scores.skipped)
    print_table(None, names, [[getattr(scores, name) for name in names]])
    if several:
        at = [(k, scores.precision_at[k], scores.recall_at[k]) for k in scores.precision_at]
        print_table("Among the first k answers", ("k", "P@k", "R@k"), at)
    if len(scores.levels) > 1:
        print_table("Accuracy by level", ("level", "accuracy"), enumerate(scores.levels, 1))
    print_table(
        "Answering only the most confident rows", scores.coverage[0]._fields, scores.coverage
    )
    if scores.at_precision:
        print_table("With --precision", scores.at_precision._fields, [scores.at_precision])
    worst = sorted(scores.categories, key=lambda score: -score.rows * (1 - score.accuracy))
    print_table("Categories with the most errors", worst[0]._fields, worst[:show])
    if scores.confusions:
        print_table("Most confused", scores.confusions[0]._fields, scores.confusions[:show])


def _print_comparison(
    scores: "catvec_jax.Evaluation", other: "catvec_jax.Evaluation", name: str, show: int
) -> None:
    """A difference of one row is chance. The whole is judged by McNemar's test."""
    print(printable(f"\nAgainst {name}, whose accuracy is {other.accuracy:.3f}."))
    if scores.rows == other.rows:
        pairs = Counter(zip(scores.right, other.right, strict=True))
        won, lost = pairs[True, False], pairs[False, True]
        verdict = (
            "more than chance" if abs(won - lost) - 1 > 2 * (won + lost) ** 0.5 else "within chance"
        )
        print(f"Only this model gets {won:,} rows right, and only the other {lost:,}: {verdict}.")
    rows = [(*one[:4], round(one.rows * one.difference)) for one in scores.compare(other)]
    rows = sorted((row for row in rows if abs(row[4]) > 1), key=lambda row: -abs(row[4]))
    if rows:
        header = ("category", "rows", "this model", "the other", "rows gained")
        print_table("The categories that differ by the most rows", header, rows[:show])
    else:
        print("No category differs by more than one row.")
