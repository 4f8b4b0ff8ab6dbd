"""Training a model from nothing."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from catvec_jax import core
from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files.columns import Columns, split_options
from catvec_jax.files.records import Records, read_records
from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.inference.blend import Blend
from catvec_jax.inference.trained import Summary, Trained
from catvec_jax.members.design import row_kinds
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.settings import Outside, Settings
from catvec_jax.text.categories import Categories
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.correspondence import lang_key, read_links
from catvec_jax.text.ingest import read_corpus
from catvec_jax.text.reader import Reader
from catvec_jax.text.trees import filled_first, read_tree
from catvec_jax.training import checkpoint
from catvec_jax.training.checks import check_members, check_weights
from catvec_jax.training.configs import classifies, member_configs
from catvec_jax.training.control import Control
from catvec_jax.training.encoding import encode_features, encode_words
from catvec_jax.training.stage import Stage
from catvec_jax.training.tables import Tables, named
from catvec_jax.training.validation import train_validated


def train(data: Any, options: dict[str, Any], control: Control) -> Trained:
    """See `catvec_jax.train`."""
    began, run = time.perf_counter(), prepare(data, options, control)
    return summarised(train_validated(run), run.corpus, began)


def prepare(data: Any, options: dict[str, Any], control: Control) -> Stage:
    """The tokenised rows, and a model that has their categories and no members."""
    if isinstance(vectors := options.get("word_vectors"), str | PathLike):
        vectors = WordVectors.load(Path(vectors))
    if vectors is not None:
        options = {"dim": vectors.vectors.shape[1]} | options | {"word_vectors": vectors}
    reading, settings = split_options(options)
    check_members(settings)
    _check_pretrained(settings)
    need = any(_needs_categories(config) for config in member_configs(settings) if config)
    blocks = read_records(data, labelled=True, need_category=need, **reading)
    tree = Categories(separator=settings.level_separator)
    tree = tree if settings.tree is None else read_tree(settings.tree, tree.separator)
    encoder = None if settings.pretrained is None else Encoder.fetch(settings.pretrained)
    corpus = _tokenised(blocks, settings, control, tree)
    if (need or len(tree) or settings.finetune) and not len(corpus.categories.values):
        other = "train a model that needs none, such as ev-dbow-neg or skipgram-neg"
        raise CatvecError(
            f"None of the {len(corpus):,} rows with a text has a category. Check the category "
            f"column, or {'train on the tree alone, with no data' if len(tree) else other}."
        )
    model = Trained(
        categories=filled_first(tree, corpus.labels),
        blend=Blend() if len(tree) or (encoder and corpus.labels) else None,
        reader=corpus.reader,
        columns=Columns().named(reading),
        options=settings.saved(),
        optimizer=None if isinstance(settings.optimizer, str) else settings.optimizer,
    )
    run = _with_named_tables(Stage(corpus, settings, control, model, encoder=encoder))
    check_weights(run)
    return replace(run, identity=checkpoint.identity(run))


def new_reader(settings: Settings) -> Reader:
    links = () if settings.correspondence is None else tuple(read_links(settings.correspondence))
    encoders = {one.name: one.encode for one in settings.recipes if isinstance(one, Outside)}
    originals = settings.pretrained is not None
    apart = -1 if settings.departs and any(map(classifies, member_configs(settings))) else 0
    return Reader(
        settings.tokenizer, links=links, encoders=encoders, keeps_originals=originals, columns=apart
    )


def _needs_categories(config: core.Config) -> bool:
    return bool({"categories", "nodes"} & set(row_kinds(config).values()))


def _with_named_tables(run: Stage) -> Stage:
    """Each fold numbers its words anew, so the first tables must know what their rows stand for."""
    if (tables := run.settings.tables) is None:
        return run
    if not isinstance(tables, Mapping):
        raise CatvecError(f"tables is {tables!r}. Give a dict of arrays, such as model.tables().")
    configs = sorted(filter(None, member_configs(run.settings)), key=classifies)
    if isinstance(tables, Tables):
        configs = [config for config in configs if classifies(config) == tables.featured]
    if not configs:
        raise CatvecError(
            "No member could start from these tables: a classifier's fit only a classifier, and a "
            "vector model's only a vector model. Name the `model` that they come from."
        )
    if isinstance(tables, Tables):
        return run
    data = encode_features(run, None) if classifies(configs[0]) else encode_words(run, None)
    return replace(run, settings=replace(run.settings, tables=named(tables, data, configs[0])))


def _tokenised(
    blocks: Iterable[Records], settings: Settings, control: Control, tree: Categories
) -> Corpus:
    reader, released = new_reader(settings), checkpoint.from_first_release(control)
    corpus = read_corpus(
        blocks,
        replace(reader, edition=1, columns=0) if released else reader,
        tree,
        as_released=released,
        on_rows=lambda rows: control.on_progress("reading", rows, None),
    )
    for lang in filter(None, (link[0] for link in reader.links)):
        if corpus.reader.langs is None:
            raise CatvecError(
                "A correspondence table needs each row's language. Name it with --lang."
            )
        if lang_key(lang) not in corpus.reader.langs:
            problem = not_one_of("language", lang, corpus.reader.langs)
            raise CatvecError(f"The correspondence table does not fit the data. {problem}")
    return corpus


def _check_pretrained(settings: Settings) -> None:
    if (vectors := settings.word_vectors) is None:
        if settings.freeze_words:
            raise CatvecError("There are no pretrained words to freeze. Give --word-vectors too.")
        return
    if (dim := vectors.vectors.shape[1]) != settings.dim:
        raise CatvecError(
            f"The word vectors have {dim} dimensions, not {settings.dim}. Leave out --dim."
        )
    members = dict(
        zip((one.name for one in settings.recipes), member_configs(settings), strict=True)
    )
    own = {name: config for name, config in members.items() if config and not classifies(config)}
    unfit = [name for name, config in own.items() if not _has_word_rows(config)]
    if unfit or not own:
        raise CatvecError(
            f"{(unfit or list(members))[0]} has no table that word vectors could start. "
            "Use a model such as cv-dbow-neg or cv-dm-neg."
        )


def _has_word_rows(config: core.Config) -> bool:
    shapes = core.table_shapes(config, core.Sizes(1))
    by_word = "word" in shapes or not config.needs_tree
    return by_word and shapes.get("word", shapes["output"])[1] == config.dim


def summarised(model: Trained, corpus: Corpus, began: float) -> Trained:
    model = model.without_empty_categories()
    held_out = model.calibration.held_out
    summary = Summary(
        rows=len(corpus),
        skipped=sum(corpus.skipped.values()),
        reasons=dict(corpus.skipped),
        uncategorised=int((corpus.categories.lengths == 0).sum()),
        categories=len(model.categories),
        tokens=int(corpus.lengths.sum()) - len(corpus) * corpus.reader.columns,  # without the ends
        validation_accuracy=held_out.accuracy if held_out else None,
        columns=list(map(list, zip(model.column_names, model.column_weights, strict=True))),
        seconds=time.perf_counter() - began,
    )
    rows_read = model.rows_read + len(corpus) + summary.skipped
    return replace(model, summary=summary, rows_read=rows_read)
