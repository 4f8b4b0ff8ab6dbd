"""The commands that analyse: `communities`, `keywords`, `usage` and `report`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import catvec_jax
from catvec_jax import analysis
from catvec_jax.cli import options as o
from catvec_jax.cli.options import option
from catvec_jax.cli.terminal import note, print_json, print_table, watching
from catvec_jax.files.atomic import check_destination
from catvec_jax.files.columns import split_options

if TYPE_CHECKING:
    from catvec_jax.analysis.usage.results import Sense, Usage
    from catvec_jax.files.table import Table

GRAPH, SAMPLES = "The graph", "Samples"

Source = Annotated[str, option("The column where an edge starts.", GRAPH, metavar="COL")]
Target = Annotated[str, option("The column where an edge ends.", GRAPH, metavar="COL")]
Mutual = Annotated[bool, option("Keep only edges that go both ways.", GRAPH, "--mutual")]
Top = Annotated[int, option("Keywords for each.")]
Plain = Annotated[bool, option("Score keywords by the thesis's plain TF-IDF.", None, "--plain")]


@o.takes("text", "id", *o.FILE, "tokenizer", "seed")
def communities(
    edges: Annotated[
        Path, typer.Argument(metavar="EDGES", help="A table with a source and a target column.")
    ],
    data: o.Data,
    output: Annotated[Path, option("The rows, with a community column.", None, "--output", "-o")],
    source: Source = "source",
    target: Target = "target",
    mutual: Mutual = False,
    max_degree: Annotated[int | None, option("Drop hubs with more neighbours.", GRAPH)] = None,
    resolution: Annotated[float, option("Above 1 for smaller communities.", GRAPH)] = 1.0,
    min_size: Annotated[int, option("The fewest members of a community.", GRAPH)] = 10,
    sample: Annotated[int | None, option("Label at most this many of each.", SAMPLES)] = None,
    balance: Annotated[
        bool, option("Label as many of each as the smallest has.", SAMPLES, "--balance")
    ] = False,
    only_members: Annotated[
        bool, option("Write only the rows that have a community.", SAMPLES, "--only-members")
    ] = False,
    top: Top = 20,
    plain: Plain = False,
    json: o.Json = False,
    **given: Any,
) -> None:
    """Find the communities of a graph, to train on as categories."""
    from catvec_jax.analysis.communities.find import NODES
    from catvec_jax.files.records import read_records
    from catvec_jax.files.table import free_names
    from catvec_jax.files.writing import check_output, write_tables

    _refuse_standard_output(output)
    check_output(output, [edges, *data])
    blocks = list(read_records(data, NODES, **split_options(given)[0]))
    found = analysis.find_communities(
        edges, blocks, source=source, target=target, mutual=mutual, max_degree=max_degree,
        resolution=resolution, min_size=min_size, sample=sample, balance=balance, top=top,
        plain=plain, **given,
    )  # fmt: skip
    tables = [records.table for records in blocks if records.table]
    (column,) = free_names(["community"], (name for table in tables for name in table.columns))
    rows = write_tables(_labelled(tables, column, found.labels, only_members), output)
    if json:
        shown = {name: value for name, value in vars(found).items() if name != "labels"}
        print_json({"rows": rows, "column": column} | shown)
        return
    listed = ((*one[:3], " ".join(one.keywords)) for one in found.communities)
    print_table(None, ("community", "size", "rows", "keywords"), listed)
    print(f"\n{found.nodes:,} nodes, {found.edges:,} edges, modularity {found.modularity:.3f}.")
    for reason, count in found.unassigned.items():
        print(f"{count:,} rows have no community: {reason}.")
    print(f"Wrote {rows:,} rows. Train on them with --category {column}.")


@o.takes("text", "category", "category_separator", "level_separator", *o.FILE, "tokenizer")
def keywords(
    data: o.Data,
    top: Top = 20,
    level: Annotated[int | None, option("Describe this level of the tree, from 1.")] = None,
    plain: Plain = False,
    json: o.Json = False,
    **given: Any,
) -> None:
    """List the words that set each category apart."""
    found = analysis.find_keywords(data, top=top, level=level, plain=plain, **given)
    if json:
        print_json({"categories": found})
        return
    listed = ((str(one.category), one.rows, " ".join(one.words)) for one in found)
    print_table(None, ("category", "rows", "keywords"), listed)


@o.takes("text", "category", "id", "entity", "category_separator", *o.FILE, "tokenizer", "seed")
def usage(
    data: o.Data,
    output: Annotated[
        Path | None, option("Save the results as JSON, for `report`.", None, "--output", "-o")
    ] = None,
    top: Annotated[int, option("Ambiguous words to keep.")] = 100,
    show: Annotated[int, option("Rows to show of each table.", min=1)] = 15,
    only: Annotated[
        list[str] | None, option("A category to compare. May repeat.", SAMPLES, metavar="NAME")
    ] = None,
    max_categories: Annotated[int, option("Else, this many of the largest.", SAMPLES)] = 50,
    size: Annotated[int | None, option("Tokens from each category.", SAMPLES)] = None,
    min_count: Annotated[int | None, option("Compare words seen this often.", SAMPLES)] = None,
    edges: Annotated[Path | None, option("A table of edges between ids.", GRAPH)] = None,
    source: Source = "source",
    target: Target = "target",
    mutual: Mutual = False,
    dim: Annotated[int, option("The length of a vector.")] = 100,
    window: Annotated[int, option("Words on either side.")] = 5,
    epochs: Annotated[int, option("Of each category's copies.")] = 3,
    full_copies: Annotated[
        bool, option("Retrain all of each copy, as the thesis does.", None, "--full-copies")
    ] = False,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
    **given: Any,
) -> None:
    """Find words whose meaning depends on the category, and how alike categories write."""
    if output:
        _refuse_standard_output(output)
        check_destination(output, [*data, edges] if edges else data)
    with watching(verbose, quiet) as control:
        found = analysis.word_usage(
            data,
            only=only or None, max_categories=max_categories, size=size, min_count=min_count,
            top=top, edges=edges, source=source, target=target, mutual=mutual,
            dim=dim, window=window, epochs=epochs, full_copies=full_copies,
            control=control, **given,
        )  # fmt: skip
    if output:
        found.save(output)
    if json:
        print_json(found.as_dict())
    else:
        _print_usage(found, show, linked=edges is not None)


@o.takes("text", "category", "category_separator", "lang", *o.FILE)
def report(
    model: o.ModelPath,
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DATA]...", help="Labelled rows to score the model on."),
    ] = None,
    output: Annotated[Path, option("The page.", None, "--output", "-o")] = Path("report.html"),
    usage: Annotated[
        Path | None, option("The file from `usage -o`, to add as a section.", metavar="FILE")
    ] = None,
    title: Annotated[str | None, option("By default, the model's name.")] = None,
    **given: Any,
) -> None:
    """Write one page about a model: what it can file unattended, its errors and what to do."""
    check_destination(output, data or [])
    loaded = catvec_jax.load(model)
    rows = loaded.read(data, labelled=True, **given) if data else None
    analysis.write_report(loaded, output, rows, usage=usage, title=title or model.resolve().name)
    note(f"Wrote {output}. Open it in a browser.")


def _refuse_standard_output(output: Path) -> None:
    if str(output) == "-":
        raise typer.BadParameter("Standard output has the summary. Name a file.", param_hint="-o")


def _labelled(
    tables: list["Table"], column: str, labels: list[int | None], only_members: bool
) -> Iterator["Table"]:
    stream = iter(labels)
    for table in tables:
        own = list(islice(stream, len(table)))
        table = table.with_columns({column: own})
        yield table.take(row for row, label in enumerate(own) if label) if only_members else table


def _print_usage(found: "Usage", show: int, linked: bool) -> None:
    def context(sense: "Sense") -> str:
        return f"{sense.category}: {' '.join(sense.context[:6])}"

    print(
        f"Compared {len(found.categories):,} categories, with {found.size:,} tokens from each, "
        f"on words seen {found.min_count:,} times."
    )
    if found.left_out:
        print(f"Left out {len(found.left_out):,} others. --only and --max-categories choose them.")
    words = [
        (one.word, one.cosine, one.control, context(one.first), context(one.second))
        for one in found.ambiguous[:show]
    ]
    if words:
        print_table("Ambiguous words", ("word", "cosine", "control", "in", "and in"), words)
    else:
        print("No word differs between them by more than noise.")
    pairs = sorted(found.pairs, key=lambda pair: -(pair.sim_word or 0))[:show]
    header = ["category", "and", "words", "sim_word", "control"] + ["sim_net"] * linked
    rows = ([*pair[:5], f"{pair.sim_net:.3g}"] if linked else pair[:5] for pair in pairs)
    print_table("Categories that write most alike", header, rows)
    if found.correlation is not None:
        print(f"\nThe correlation of sim_word and sim_net is {found.correlation:.3f}.")
    elif linked:
        print("\nThere are too few different pairs to correlate sim_word and sim_net.")
