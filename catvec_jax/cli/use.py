"""The commands that use a model: `predict`, `embed`, `similar` and `export`."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import catvec_jax
from catvec_jax.cli import options as o
from catvec_jax.cli.options import option
from catvec_jax.cli.terminal import note, print_json, print_table
from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import check_destination

if TYPE_CHECKING:
    from catvec_jax.files.table import Table
    from catvec_jax.inference.prediction import Prediction, Question

EXCERPT = 200
"""Characters that are shown of a neighbour's text."""


@o.takes("text", "category", "lang", *o.FILE)
def predict(
    model: o.ModelPath,
    data: o.Data,
    output: Annotated[
        Path | None,
        option(
            "Its ending sets the format. By default, CSV on standard output.",
            None,
            "--output",
            "-o",
        ),
    ] = None,
    top: Annotated[int, option("How many categories to give for each row.")] = 1,
    level: Annotated[int | None, option("Answer at this level of the tree, from 1.")] = None,
    precision: o.Precision = None,
    threshold: o.Threshold = None,
    fill: Annotated[
        bool, option("Keep a row's own category, and mark those that look wrong.", None, "--fill")
    ] = False,
    explain: Annotated[
        bool, option("Add the deciding words and nearest items.", None, "--explain")
    ] = False,
    items: o.ItemsFile = None,
    pool: Annotated[
        str | None, option("One answer for rows that share this column.", metavar="COL")
    ] = None,
    json: o.Json = False,
    **given: Any,
) -> None:
    """Write every row back, with `predicted` and `confidence`."""
    from catvec_jax.files.writing import check_output, write_tables
    from catvec_jax.inference.prediction import Question, predict_blocks

    _refuse_manifest(output, model)
    check_output(output, [*data, items] if items else data)
    if items and not explain:
        raise CatvecError("--items gives the neighbours' texts. Give --explain too.")
    loaded, question = (
        catvec_jax.load(model),
        Question(top, level, precision, explain, threshold, fill),
    )
    blocks = loaded.read(data, filed=fill, **given)
    texts = _texts(loaded, items)
    counts = {"rows": 0, "answered": 0, "parents": 0}

    def tables() -> Iterator["Table"]:
        for records, predictions in predict_blocks(loaded, blocks, question, pool):
            assert records.table is not None
            counts["rows"] += len(predictions)
            counts["answered"] += sum(one.category is not None for one in predictions)
            counts["parents"] += sum(one.fallback for one in predictions)
            yield records.table.with_columns(_columns(loaded, question, predictions, texts))

    if json and output is None:
        rows = [
            dict(zip(t.columns, row, strict=True))
            for t in tables()
            for row in zip(*t.columns.values(), strict=True)
        ]
        print_json(counts | {"predictions": rows})
        return
    write_tables(tables(), output)
    if json:
        print_json(counts)
    elif output is not None or not sys.stdout.isatty():
        parents = f", {counts['parents']:,} with a parent category" if counts["parents"] else ""
        note(f"Answered {counts['answered']:,} of {counts['rows']:,} rows{parents}.")


@o.takes("text", "lang", *o.FILE)
def embed(
    model: o.ModelPath,
    data: o.Data,
    output: Annotated[Path, option("The .npy file to write.", None, "--output", "-o")],
    json: o.Json = False,
    **given: Any,
) -> None:
    """Write a unit vector for each row, or a zero one where no word is known."""
    from catvec_jax.files.word_vectors import write_array

    check_destination(output, data)
    loaded = catvec_jax.load(model)
    blocks = loaded.read(data, **given)
    rows = write_array(loaded.embed_blocks(blocks), loaded.dim, output)
    if json:
        print_json({"rows": rows, "dim": loaded.dim})
    else:
        note(f"Wrote {rows:,} vectors of {loaded.dim} dimensions to {output}.")


@o.takes("id", *o.FILE)
def similar(
    model: o.ModelPath,
    text: Annotated[
        str | None, typer.Argument(help="A text, to find the training items like it.")
    ] = None,
    word: Annotated[str | None, option("A word to compare.")] = None,
    entity: Annotated[str | None, option("An entity, or a row's id, to compare.")] = None,
    category: Annotated[str | None, option("A category to compare.")] = None,
    among: Annotated[
        str | None, option("words, entities or categories. By default, the same kind.")
    ] = None,
    top: Annotated[int, option("How many to list.")] = 10,
    lang: Annotated[str | None, option("The language of the text or word.")] = None,
    rows: Annotated[
        Path | None, option("A table, to find each row's nearest items.", metavar="DATA")
    ] = None,
    output: Annotated[
        Path | None, option("With --rows: the table to write.", None, "--output", "-o")
    ] = None,
    items: o.ItemsFile = None,
    json: o.Json = False,
    **given: Any,
) -> None:
    """List what is nearest to a text, a word, an entity, a category, or each row of a table."""
    if rows is None and (output or given):
        raise CatvecError("That option is for a table. Give one with --rows.")
    if rows is not None:
        if any(one is not None for one in (text, word, entity, category, among)) or json:
            raise CatvecError(
                "--rows finds items for a table's rows. Leave out any other query, and --json."
            )
        return _similar_rows(model, rows, items, output, top, given | {"langs": lang})
    loaded = catvec_jax.load(model)
    found = loaded.similar(
        text, word=word, entity=entity, category=category, among=among, top=top, lang=lang
    )
    listed: list[dict[str, Any]] = [{"name": name, "cosine": cosine} for name, cosine in found]
    if among == "entities" if among else word is None and category is None:
        _describe_entities(loaded, listed, _texts(loaded, items))
    elif items:
        raise CatvecError(
            "--items gives the texts of items. Leave it out, or add --among entities."
        )
    if json:
        print_json({"similar": listed})
    elif listed:
        cells = ([_together(c) if type(c) is list else c for c in one.values()] for one in listed)
        print_table(None, list(listed[0]), ([str(name), *rest] for name, *rest in cells))
    else:
        note("The model knows nothing to compare that with.")


def _describe_entities(
    model: "catvec_jax.Model", listed: list[dict[str, Any]], texts: dict[str, str]
) -> None:
    from catvec_jax.inference.similarity import entity_items

    for one in listed:
        own = entity_items(model, one["name"])
        one["categories"] = list(dict.fromkeys(chain.from_iterable(model.filed(own))))
        if texts:
            one["text"] = next(filter(None, map(texts.get, model.items.ids[own].tolist())), None)


def _similar_rows(
    model: Path,
    data: Path,
    items: Path | None,
    output: Path | None,
    top: int,
    given: dict[str, Any],
) -> None:
    """With no `items`, the texts come from the table itself, if it has training rows."""
    from catvec_jax.files.writing import check_output, write_tables

    _refuse_manifest(output, model)
    check_output(output, [data, items or data])
    loaded = catvec_jax.load(model)
    blocks = list(loaded.read(data, named=True, **given))
    texts = _texts(loaded, items) if items else _excerpts(loaded.item_texts(blocks))

    def tables() -> Iterator["Table"]:
        for records in blocks:
            assert records.table is not None
            found, columns = loaded.neighbours(records, top=top), dict[str, list[Any]]()
            for rank in range(min(top, len(loaded.items))):
                near = [own[rank] if own[rank:] else None for own in found]
                columns[f"similar_{rank + 1}"] = [one and one.id for one in near]
                columns[f"cosine_{rank + 1}"] = [one and round(one.cosine, 4) for one in near]
                columns[f"similar_category_{rank + 1}"] = [
                    one and _together(one.categories) for one in near
                ]
                if texts:
                    columns[f"similar_text_{rank + 1}"] = [
                        one and texts.get(one.id) for one in near
                    ]
            yield records.table.with_columns(columns)

    write_tables(tables(), output)


def export(
    model: o.ModelPath,
    output: Annotated[
        Path,
        option(
            ".txt or .vec, .bin (word2vec), .npz (NumPy) or .tsv (projector).",
            None,
            "--output",
            "-o",
        ),
    ],
    vectors: Annotated[str, option("words, entities or categories.")] = "words",
) -> None:
    """Write a model's vectors for other tools."""
    from catvec_jax.files import word_vectors

    for file in word_vectors.export_files(output):
        check_destination(file, [])
    chosen = catvec_jax.load(model).vectors(vectors)
    files = word_vectors.export(chosen, output)
    note(f"Wrote {len(chosen):,} vectors to {' and '.join(map(str, files))}.")


def _texts(model: "catvec_jax.Model", items: Path | None) -> dict[str, str]:
    texts = model.item_texts(items) if items else {}
    if items and not texts:
        raise CatvecError(f"{items} has none of the model's rows. Give the file that it learnt.")
    return _excerpts(texts)


def _excerpts(texts: dict[str, str]) -> dict[str, str]:
    """One line each, which shows where it is cut."""
    lines = ((id, " ".join(text.split())) for id, text in texts.items())
    return {id: line[:EXCERPT] + "…" * (len(line) > EXCERPT) for id, line in lines}


def _together(labels: list[Any]) -> str:
    return "; ".join(map(str, labels)) or "(none)"


def _refuse_manifest(output: Path | None, model: Path) -> None:
    if output is not None and output.resolve() == (model / "model.json").resolve():
        raise CatvecError(f"{output} is part of the model. Choose another name for the output.")


def _columns(
    model: "catvec_jax.Model",
    question: "Question",
    predictions: list["Prediction"],
    texts: dict[str, str],
) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {
        "predicted": [model.columns.cell(one.category) for one in predictions],
        "confidence": [round(one.confidence, 4) for one in predictions],
    }
    for name, notes in model.categories.other_spellings.items():
        ids = model.categories.ids(
            "" if one.category is None else one.category for one in predictions
        )
        columns[f"predicted_{name}"] = [notes[own] if own >= 0 else None for own in ids.tolist()]
    if question.fill:
        columns["source"] = [
            "given" if one.given else None if one.category is None else "model"
            for one in predictions
        ]
        columns["disputed"] = [model.columns.cell(one.disputed) for one in predictions]
    if model.several or question.threshold:
        columns["predicted_all"] = [one.categories for one in predictions]
    if question.precision is not None:
        columns["answer"] = [
            "none" if one.category is None else "parent" if one.fallback else "leaf"
            for one in predictions
        ]
    # With a precision, `predicted` may be a parent or blank, so the best guess has a column too.
    first = 0 if question.precision is not None and question.top > 1 else 1
    for rank in range(first, min(question.top, len(model.categories))):
        pairs = [one.top[rank] if rank < len(one.top) else (None, 0.0) for one in predictions]
        columns[f"predicted_{rank + 1}"] = [label for label, _ in pairs]
        columns[f"confidence_{rank + 1}"] = [round(chance, 4) for _, chance in pairs]
    if question.explain:
        columns["words"] = [one.words for one in predictions]
        columns["neighbours"] = [one.neighbours for one in predictions]
        columns["neighbour_categories"] = [
            list(map(_together, one.neighbour_categories or ())) for one in predictions
        ]
    if texts:
        columns["neighbour_texts"] = [
            [texts.get(id, "(not in the file)") for id in one.neighbours or ()]
            for one in predictions
        ]
    return columns
