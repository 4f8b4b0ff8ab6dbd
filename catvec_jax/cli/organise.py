"""The commands that help to keep a catalogue in order: `pick`, `match` and `duplicates`."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import catvec_jax
from catvec_jax.cli import options as o
from catvec_jax.cli.options import option
from catvec_jax.cli.terminal import note

if TYPE_CHECKING:
    from catvec_jax.files.table import Table

TREE = "A path on each line, or a table of codes, names and descriptions."


@o.takes("text", "lang", *o.FILE)
def pick(
    model: o.ModelPath,
    data: o.Data,
    output: o.TableOutput,
    rows: Annotated[int, option("How many rows to choose.")] = 100,
    **given: Any,
) -> None:
    """Choose the rows most worth labelling. Correct their categories, and give them to `update`."""
    from catvec_jax.files.table import Table
    from catvec_jax.files.writing import check_output, write_tables

    check_output(output, data)
    loaded = catvec_jax.load(model)
    blocks = list(loaded.read(data, filed=True, **given))
    picks = catvec_jax.pick(loaded, blocks, rows)
    table = Table.concatenate(b.table for b in blocks if b.table).take(one.row for one in picks)
    answers = [one.suggestion for one in picks]
    columns: dict[str, list[Any]] = {
        "suggested": [loaded.columns.cell(one.category) for one in answers],
        "confidence": [round(one.confidence, 4) for one in answers],
    }
    for rank in (1, 2):
        columns[f"suggested_{rank + 1}"] = [
            one.top[rank][0] if one.top[rank:] else None for one in answers
        ]
    write_tables(
        [_filled(table, loaded, [one.categories for one in answers]).with_columns(columns)], output
    )
    if len(picks) < rows:
        note(f"Only {len(picks):,} different texts are left to label.")
    note(
        f"Wrote {len(picks):,} rows. Correct their categories, then: catvec update {model} {output}"
    )


def _filled(table: "Table", model: "catvec_jax.Model", suggested: list[list[Any]]) -> "Table":
    """With suggestions in the model's category columns, in the rows where those are blank."""
    levels, blank = model.columns.levels, [None] * len(table)
    old = [table.find(name) or blank for name in levels]
    new: list[list[Any]] = [list(cells) for cells in old]
    for row, labels in enumerate(suggested):
        if not labels or any(cells[row] not in (None, "", []) for cells in old):
            continue
        cells = [labels if labels[1:] else model.columns.cell(labels[0])]
        if levels[1:]:
            *upper, last = model.categories.path(labels[0])[: len(levels)]
            rest = model.categories.path(labels[0])[len(levels) :]
            cells = [*upper, " > ".join([last, *rest])]
        for column, cell in zip(new, cells, strict=False):
            column[row] = cell
    return table.with_cells(dict(zip(levels, new, strict=True)))


@o.takes("text", "category", "category_separator", "level_separator", "pretrained")
def match(
    first: Annotated[Path, typer.Argument(metavar="TREE_A", help=TREE)],
    second: Annotated[Path, typer.Argument(metavar="TREE_B", help="The tree to match it to.")],
    output: o.TableOutput,
    items_a: Annotated[Path | None, option("Rows filed under TREE_A.", metavar="DATA")] = None,
    items_b: Annotated[Path | None, option("Rows filed under TREE_B.", metavar="DATA")] = None,
    top: Annotated[int, option("How many categories to give for each.")] = 3,
    **given: Any,
) -> None:
    """Match each category of one tree to one of another, in a table for --correspondence."""
    from catvec_jax.files.table import Table
    from catvec_jax.files.writing import check_output, write_tables

    check_output(output, [path for path in (first, second, items_a, items_b) if path])
    found = catvec_jax.match(first, second, items=(items_a, items_b), top=top, **given)
    columns: dict[str, list[Any]] = {
        "category": [one.category for one in found],
        "shared": [one.shared for one in found],
        "confidence": [round(one.confidence, 4) for one in found],
    }
    for rank in range(max(len(one.others) for one in found)):
        pairs = [one.others[rank] if one.others[rank:] else (None, 0.0) for one in found]
        columns[f"shared_{rank + 2}"] = [label for label, _ in pairs]
        columns[f"confidence_{rank + 2}"] = [round(chance, 4) for _, chance in pairs]
    write_tables([Table(columns)], output)
    note(f"Matched {sum(one.shared is not None for one in found):,} of {len(found):,} categories.")


@o.takes("text", *o.FILE)
def duplicates(data: o.Data, output: o.TableOutput, **given: Any) -> None:
    """Give rows that are the same item one `group`, in spite of typing errors and word order."""
    from catvec_jax.files.columns import Columns
    from catvec_jax.files.records import read_records
    from catvec_jax.files.writing import check_output, write_tables

    check_output(output, data)
    blocks = list(read_records(data, Columns(category=None), **given))
    groups = catvec_jax.duplicates(blocks)
    sizes, by_row = Counter(groups), iter(groups)

    def tables() -> Iterator["Table"]:
        for table in filter(None, (records.table for records in blocks)):
            own = list(islice(by_row, len(table)))
            yield table.with_columns({"group": own, "group_size": [sizes[group] for group in own]})

    write_tables(tables(), output)
    note(f"{len(groups):,} rows are {len(sizes):,} different items.")
