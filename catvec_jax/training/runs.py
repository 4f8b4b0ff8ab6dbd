"""`train` and `update`: from data in any form to a model."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int
from safetensors import SafetensorError, safe_open
from scipy import sparse

from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files.columns import Columns, category_columns, text_columns
from catvec_jax.files.records import Records, read_records
from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.inference.ranking import classifiers
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.vectors import OutsideVectors
from catvec_jax.model import Model, Summary, as_source
from catvec_jax.settings import DBOW, Custom, Outside, Settings
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.correspondence import lang_key, read_links
from catvec_jax.text.ingest import read_corpus
from catvec_jax.text.reader import Reader
from catvec_jax.training.control import Control
from catvec_jax.training.lookalikes import lookalikes
from catvec_jax.training.replacing import find_replaced


def train(
    data: Any,
    categories: Any = None,
    *,
    text: str | Sequence[str] = "text",
    category: str | Sequence[str] = "category",
    id: str | None = None,
    entity: str | None = None,
    lang: str | None = None,
    weight: str | None = None,
    category_separator: str | None = None,
    ids: Iterable[Any] | None = None,
    entities: Iterable[Any] | None = None,
    langs: Iterable[str] | None = None,
    weights: Iterable[float] | None = None,
    correspondence: Any = None,
    word_vectors: WordVectors | Path | str | None = None,
    control: Control | None = None,
    **options: Any,
) -> Model:
    """Train a model.

    >>> model = train(["usb cable", "steel frying pan"], ["Electronics", "Kitchen"])

    Args:
        data: Texts or token lists, dicts, a pandas or polars frame, or one or more paths.
            Any iterable works, and is read once.
        categories: For each text, a category, a list of them, or `None`.
        text: The text column or columns of a table. `category`, `id`, `entity`, `lang` and
            `weight` name the others. Several category columns are the levels of one path.
        category_separator: Splits a cell that holds several categories.
        ids: One for each text, in place of a column. So are `entities`, `langs` and `weights`.
        correspondence: `(lang, category, shared)` links between category trees, or a table.
        word_vectors: Pretrained vectors to start from, or their word2vec file.
        control: Callbacks, checkpoints and devices.
        options: The fields of `Settings`, such as `model="cv-dbow-neg"` or `dim=300`.
    """
    began, control = time.perf_counter(), control or Control()
    if isinstance(word_vectors, str | PathLike):
        word_vectors = WordVectors.load(word_vectors)
    if word_vectors is not None:
        options.setdefault("dim", word_vectors.vectors.shape[1])
    settings = Settings.from_options(options)
    _check_pretrained(word_vectors, settings)
    columns = Columns(
        text_columns(text),
        category_columns(category),
        id,
        entity,
        lang,
        weight,
        category_separator,
        settings.level_separator,
    )
    blocks = read_records(
        as_source(data, categories),
        columns,
        categories=categories,
        ids=ids,
        entities=entities,
        langs=langs,
        weights=weights,
        need_category=needs_categories(settings),
    )
    reader = Reader(
        settings.tokenizer,
        links=() if correspondence is None else tuple(read_links(correspondence)),
        encoders={one.name: one.encode for one in settings.recipes if isinstance(one, Outside)},
    )
    corpus, empty = prepare(blocks, reader, columns, settings, control)

    from catvec_jax.training.learn import Teacher
    from catvec_jax.training.validation import train_validated

    teacher = Teacher(settings, control, identity(corpus, empty, word_vectors), word_vectors)
    return _summarised(train_validated(teacher, empty, corpus), corpus, began)


def update(
    model: Model, blocks: Iterable[Records], control: Control | None = None, optimizer: Any = None
) -> Model:
    """See `Model.update`."""
    began, control = time.perf_counter(), control or Control()
    model = _with_optimizer(model, optimizer)
    corpus = read_corpus(
        blocks,
        model.reader,
        model.categories,
        settled=True,
        first_row=model.rows_read,
        as_released=resumes_release(control),
        on_rows=lambda rows: control.on_progress("reading", rows, None),
    )
    corpus, item, gone = find_replaced(model, corpus)
    known = [
        label
        for label, rows in zip(model.categories.labels, model.categories.counts, strict=True)
        if rows
    ]
    model = replace(model, reader=corpus.reader, categories=model.categories.grown(corpus.labels))
    if gone.any():
        model = _unfiled(model, corpus, item).with_items(np.flatnonzero(~gone))
    # With no old row left, a classifier starts from nothing, and every row is new to it.
    fresh = (item < 0) | (gone.all() and bool(classifiers(model.members)))

    from catvec_jax.training.learn import Teacher
    from catvec_jax.training.validation import update_validated

    options = model.options | ({} if model.optimizer is None else {"optimizer": model.optimizer})
    settings = Settings(model=[_recipe(model, member) for member in model.members], **options)
    teacher = Teacher(settings, control, identity(corpus, model, None))
    updated = _summarised(
        update_validated(teacher, model, corpus, np.flatnonzero(fresh)), corpus, began
    )
    new = sorted(set(updated.categories.labels) - set(known), key=str)
    pairs = list(map(list, zip(new, lookalikes(new, known), strict=True)))
    summary = replace(updated.summary, replaced=int(gone.sum()), new_categories=pairs)
    return replace(updated, summary=summary)


def _with_optimizer(model: Model, optimizer: Any) -> Model:
    """A model's options name its optimiser, unless that was the user's own, which is code."""
    if isinstance(optimizer, str):
        return replace(model, options=model.options | {"optimizer": optimizer}, optimizer=None)
    if optimizer is not None:
        options = {name: value for name, value in model.options.items() if name != "optimizer"}
        return replace(model, options=options | {"rate": None}, optimizer=optimizer)
    if "optimizer" not in model.options and model.optimizer is None:
        raise CatvecError(
            "This model was trained with your own optimiser, which a model does not store. Update "
            "it in Python, with that one or a name: model.update(data, optimizer=...)."
        )
    return model


def _unfiled(model: Model, corpus: Corpus, item: Int[np.ndarray, " rows"]) -> Model:
    """Take the rows that move out of their old categories' profiles, or rehearsal would undo it."""
    rows, size = np.flatnonzero(item >= 0), len(model.categories)
    old = model.items.categories.take(item[rows])
    stay = old.matrix(size).multiply(corpus.category_ids(model.categories).take(rows).matrix(size))
    moved = np.flatnonzero(np.diff(stay.indptr) < old.lengths)
    members, moving = list(model.members), corpus.take(rows[moved])
    for number, member in enumerate(members):
        if isinstance(member, Classifier) and len(moved):
            bags = sparse.vstack([member.bags(moving.texts(some)) for some in moving.runs()])
            profiles = member.profiles.without_rows(bags, old.take(moved), model.categories.counts)
            members[number] = replace(member, profiles=profiles)
    return replace(model, members=members)


def prepare(
    blocks: Iterable[Records],
    reader: Reader,
    columns: Columns,
    settings: Settings,
    control: Control,
) -> tuple[Corpus, Model]:
    """The tokenised rows, and a model that has their categories and no members."""
    tree = Categories(separator=settings.level_separator)
    released = resumes_release(control)
    corpus = read_corpus(
        blocks,
        replace(reader, edition=1) if released else reader,
        tree,
        as_released=released,
        on_rows=lambda rows: control.on_progress("reading", rows, None),
    )
    if needs_categories(settings) and not len(corpus.categories.values):
        raise CatvecError(
            f"None of the {len(corpus):,} rows with a text has a category. Check the category "
            "column, or train a model that needs none, such as ev-dbow-neg or skipgram-neg."
        )
    for lang, _, _ in reader.links:
        if corpus.reader.langs is None:
            raise CatvecError(
                "A correspondence table needs each row's language. Name it with --lang."
            )
        if lang_key(lang) not in corpus.reader.langs:
            problem = not_one_of("language", lang, corpus.reader.langs)
            raise CatvecError(f"The correspondence table does not fit the data. {problem}")
    options = {f.name: getattr(settings, f.name) for f in fields(settings) if f.name != "model"}
    own = None if isinstance(settings.optimizer, str) else options.pop("optimizer")
    tree = tree.grown(corpus.labels)
    return corpus, Model([], tree, corpus.reader, columns, options, optimizer=own)


def needs_categories(settings: Settings) -> bool:
    return any(recipe.name.startswith(("classifier", "cv-")) for recipe in settings.recipes)


def identity(corpus: Corpus, model: Model, pretrained: WordVectors | None) -> str:
    """Differs between any two runs that could not share a checkpoint."""
    start = float(pretrained.vectors.sum()) if pretrained else None
    run = (corpus.fingerprint, len(model.items), len(model.categories), model.options, start)
    return repr(run) if corpus.as_released else f"2 {run!r}"


def resumes_release(control: Control) -> bool:
    """Whether the run goes on from a checkpoint of 0.1.0, whose identity has no number first."""
    if control.checkpoints is None or not control.resume:
        return False
    for path in Path(control.checkpoints).glob("*.checkpoint.safetensors"):
        with suppress(SafetensorError), safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("identity", "").startswith("(")
    return False


def _check_pretrained(vectors: WordVectors | None, settings: Settings) -> None:
    if vectors is None:
        if settings.freeze_words:
            raise CatvecError("There are no pretrained words to freeze. Give --word-vectors too.")
        return
    if (dim := vectors.vectors.shape[1]) != settings.dim:
        raise CatvecError(
            f"The word vectors have {dim} dimensions, not {settings.dim}. Leave out --dim."
        )
    own = [one for one in settings.recipes if isinstance(one, Custom) and one.model != "classifier"]
    unfit = [
        one
        for one in own
        if one.model in DBOW and (one.output == "hs" or settings.pooling == "concat")
    ]
    if unfit or not own:
        raise CatvecError(
            f"{(unfit or settings.recipes)[0].name} has no table that word vectors could start. "
            "Use a model such as cv-dbow-neg or cv-dm-neg."
        )


def _recipe(model: Model, member: Any) -> Custom | Outside | str:
    if isinstance(member, OutsideVectors):
        return Outside(member.name, model.reader.encoders[member.name])
    return "classifier" if classifiers([member]) else member.recipe


def _summarised(model: Model, corpus: Corpus, began: float) -> Model:
    model = model.without_empty_categories()
    held_out = model.calibration.held_out
    summary = Summary(
        rows=len(corpus),
        skipped=sum(corpus.skipped.values()),
        reasons=dict(corpus.skipped),
        uncategorised=int((corpus.categories.lengths == 0).sum()),
        categories=len(model.categories),
        tokens=int(corpus.lengths.sum()),
        validation_accuracy=held_out.accuracy if held_out else None,
        seconds=time.perf_counter() - began,
    )
    rows_read = model.rows_read + len(corpus) + summary.skipped
    return replace(model, summary=summary, rows_read=rows_read)
