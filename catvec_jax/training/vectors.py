"""Training the thesis's models, from nothing or from where they stand."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.core.batching import Rows, TextFeed, halo
from catvec_jax.errors import CatvecError
from catvec_jax.members.items import Directions
from catvec_jax.members.vectors import VectorModel
from catvec_jax.settings import Custom
from catvec_jax.text.features import idf
from catvec_jax.text.pretrained import find_rows
from catvec_jax.text.spill import Shards
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.training import devices, lanes, space, vector_plan
from catvec_jax.training.loop import fit
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import host_tables, start_state, state_shapes, to_float16

ITERATIONS, DRAWS, FIT_RATE = 20, 32, 4.0
"""The iterated fit's steps, its negatives in each, and its rate."""


class _Trained(NamedTuple):
    """A member's tables at their full size and precision, and what their rows stand for."""

    tables: dict[str, Float[np.ndarray, "_rows _dim"]]
    config: core.Config
    vocabulary: Vocabulary
    entities: list[str]
    rows: Rows
    tree: core.Tree | None
    epochs: int
    losses: list[float]

    def vectors(self, rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        """Entity plus category, as the thesis stores them."""
        own = self.tables["entity"].take(self.rows.entity[rows], axis=0)
        if "category" not in self.tables:
            return own
        named, table = self.rows.categories.take(rows), self.tables["category"]
        mean = named.matrix(len(table), 1 / named.lengths[named.rows]) @ table
        return np.hstack([own, mean]) if self.config.pooling == "concat" else own + mean


def train_vectors(
    recipe: Custom, before: VectorModel | None, stage: Stage, number: int
) -> tuple[list[VectorModel], list[float]]:
    """The member once for each of `stage.encodings`, and the loss in each epoch.

    Rows that were trained before are frozen, so the stored vectors of old items stay true.
    Only a known entity's row goes on learning.
    """
    trained = _train(recipe, before, stage, number)
    devices.release_memory()
    member = _member(recipe, before, stage, trained)
    wanted = [before.encoded] if before else stage.encodings
    sources = [member.encoded or (source and "offsets" in member.tables) for source in wanted]
    if all(sources):
        trained.tables.clear()  # a row for every entity, which encoding has no use for
    devices.release_memory()
    whiten = not before and not stage.beside_classifier
    variants = {
        source: space.with_items(member, stage.corpus, trained.vectors, source, whiten)
        for source in set(sources)
    }
    return [variants[source] for source in sources], trained.losses


def _train(recipe: Custom, before: VectorModel | None, stage: Stage, number: int) -> _Trained:
    settings, corpus = stage.settings, stage.corpus
    vocabulary, given = _vocabulary(before, stage)
    word_ids, (entity, names) = vocabulary.find(stage.words.hashes), _entities(before, stage)
    tokens = max(int(stage.words.counts[word_ids >= 0].sum()), 1)
    slots = vector_plan.batch_size(recipe, stage, tokens)
    entities = int(entity.max(initial=len(names))) + 1
    used = core.Sizes(len(vocabulary), entities, len(stage.categories))
    sizes = core.Sizes(*(devices.capacity(count, stage.mesh) for count in used))
    config, optimizer = (
        vector_plan.config(recipe, stage, slots),
        vector_plan.optimizer(recipe, settings),
    )
    shapes = state_shapes(config, sizes, optimizer)
    count = vector_plan.lane_count(recipe, stage, shapes, tokens)
    needed = devices.size_of(shapes) + (count - 1) * lanes.extra_bytes(shapes)
    what = f"{used.words:,} words and {entities:,} entities at {settings.dim} dimensions"
    stored = len(corpus) * settings.dim * 2
    devices.require_memory(needed + stored, stage.mesh, f"{recipe.name}'s {what}")

    tree = _tree(before, vocabulary) if recipe.output == "hs" else None
    counts = np.pad(vocabulary.counts, (0, sizes.words - used.words))
    noise = core.make_noise(counts, settings.subsample, tree and _padded(tree, sizes.words))
    start, frozen = _starting_rows(before, given, shapes.params, stage)
    epochs = settings.epochs or (before.epochs if before else vector_plan.epochs(stage, tokens))
    categories = stage.items.categories.take(np.arange(stage.known, len(stage.items)))
    rows = Rows(entity, categories, stage.importance()[stage.known :])
    shards = ((some, corpus.word_ids(some).renumber(word_ids)) for some in corpus.shards)
    gentle = settings.optimizer == "sgd"
    feed = TextFeed(shards, rows, config, noise.tree, slots, epochs, gentle, count, Shards())
    state, losses = fit(
        start_state(config, sizes, optimizer, settings.seed, stage.mesh, start),
        *(stage, number, feed, noise, optimizer, epochs),
        frozen_rows=frozen,
    )
    return _Trained(host_tables(state), config, vocabulary, names, rows, tree, epochs, losses)


def _member(
    recipe: Custom, before: VectorModel | None, stage: Stage, trained: _Trained
) -> VectorModel:
    """All of the member but the items that the stage adds."""
    config, vocabulary, tree = trained.config, trained.vocabulary, trained.tree
    words, known = len(vocabulary), len(before.vocabulary) if before else 0
    used = {"entity": len(trained.entities), "category": len(stage.categories)}
    kept = {
        name: to_float16(recipe.name, table[: used.get(name, words)])
        for name, table in trained.tables.items()
    }
    if before and tree and words > known:
        # The grafted root is on every old word's path too, and would move every old text's vector.
        kept["output"][words - 2] = 0
    centre = before.centre if before else _centre(trained, stage)
    if not halo(config) and isinstance(recipe.output, str):
        rows = len(trained.tables["output"])
        counts = np.pad(vocabulary.counts, (0, rows - words))
        offsets = space.offsets(
            trained.tables, centre, counts, tree and _padded(tree, rows), config
        )
        kept["offsets"] = to_float16(recipe.name, offsets[:words])
        kept["offsets"][:known] = before.tables["offsets"] if before else 0
    new_idf = idf(np.minimum(vocabulary.counts[known:], len(stage.items)), len(stage.items))
    chances = core.noise_probabilities(vocabulary.counts)
    draws = np.random.default_rng(stage.settings.seed).choice(words, (ITERATIONS, DRAWS), p=chances)
    return VectorModel(
        name=recipe.name,
        model=recipe.model if isinstance(recipe.model, str) else "custom",
        output=recipe.output if isinstance(recipe.output, str) else "custom",
        pooling=config.pooling,
        window=config.window,
        empty_windows=config.empty_windows,
        negatives=config.negatives,
        epochs=trained.epochs,
        vocabulary=vocabulary,
        idf=np.append(before.idf, new_idf) if before else new_idf,
        tables=kept,
        entities=trained.entities,
        tree={"nodes": np.asarray(tree.nodes), "signs": np.asarray(tree.signs)} if tree else {},
        draws=before.draws if before else draws.astype(np.int32),
        fit_rate=FIT_RATE,
        centre=centre,
        whitening=before.whitening if before else None,
        items=before.items if before else Directions.none(len(centre)),
        encoded="entity" not in kept,
        custom=recipe,
    )


def _centre(trained: _Trained, stage: Stage) -> Float[np.ndarray, " dim"]:
    """The mean vector of the training rows, or of their words."""
    if "entity" in trained.tables:
        sums = [trained.vectors(rows).sum(0) for rows in stage.corpus.runs()]
        return np.sum(sums, axis=0) / np.float32(len(stage.corpus))
    counts = trained.vocabulary.counts
    return (counts / counts.sum()).astype(np.float32) @ trained.tables["word"][: len(counts)]


def _vocabulary(before: VectorModel | None, stage: Stage) -> tuple[Vocabulary, np.ndarray | None]:
    """The words, and the pretrained vectors of the first of them."""
    seen, pretrained, given = stage.words, stage.settings.word_vectors, None
    vocabulary = before.vocabulary if before else Vocabulary()
    if pretrained and not before:
        rows = find_rows(pretrained, seen.words, stage.corpus.reader.langs is not None)
        vocabulary = vocabulary.grown(seen._replace(counts=seen.counts * (rows >= 0)), 1)
        seen = seen._replace(counts=seen.counts * (rows < 0))
        if not len(vocabulary):
            raise CatvecError(
                f"None of the {len(pretrained):,} pretrained words, such as "
                f"{pretrained.keys[0]!r}, is in the texts. Use vectors for their language."
            )
        ids = vocabulary.find(seen.hashes)
        given = pretrained.vectors[rows[ids >= 0][np.argsort(ids[ids >= 0])]]
    grown = vocabulary.grown(seen, stage.min_count)
    if not len(grown) and not stage.settings.min_count:
        grown = vocabulary.grown(seen, 1)
    if not len(grown):
        raise CatvecError(
            f"No word is seen {stage.min_count} times, so none can be learnt. Lower --min-count."
        )
    return grown, given


def _entities(
    before: VectorModel | None, stage: Stage
) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """Each row's entity id, and the names of the entities that have one."""
    corpus, names = stage.corpus, before.entities if before else []
    if corpus.entities is None:
        return np.arange(len(names), len(names) + len(corpus), dtype=np.int32), names
    present, place = np.unique(corpus.entities, return_inverse=True)
    index = {name: number for number, name in enumerate(names)}
    ids = [index.setdefault(corpus.entity_names[i], len(index)) for i in present.tolist()]
    return np.array(ids, np.int32)[place], list(index)


def _tree(before: VectorModel | None, vocabulary: Vocabulary) -> core.Tree:
    if before is None:
        return core.huffman(vocabulary.counts)
    new = vocabulary.counts[len(before.vocabulary) :]
    return core.graft(core.Tree(**before.tree), new)


def _padded(tree: core.Tree, words: int) -> core.Tree:
    rows, depth = np.shape(tree.nodes)
    spare = (0, words - rows), (0, -depth % 4)
    return core.Tree(np.pad(tree.nodes, spare, constant_values=core.PAD), np.pad(tree.signs, spare))


def _starting_rows(
    before: VectorModel | None, given: np.ndarray | None, tables: core.Params, stage: Stage
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The rows that do not start afresh, and how many of each table's are frozen."""
    if before:
        start = {name: before.tables[name] for name in tables}
        frozen = {name: len(rows) for name, rows in start.items() if name != "entity"}
        frozen["output"] -= bool(before.tree)  # a tree has one node fewer than it has words
        trained = stage.sizes_before > 0
        frozen["category"] = len(trained) if trained.all() else int(trained.argmin())
        return start, frozen
    if given is None:
        return {}, {}
    table = "word" if "word" in tables else "output"
    return {table: given}, {table: len(given) * stage.settings.freeze_words}
