"""Training the thesis's models, from nothing or from where they stand."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.members.base import Directions
from catvec_jax.members.vectors import VectorModel
from catvec_jax.settings import Custom
from catvec_jax.text.features import idf
from catvec_jax.text.pretrained import find_rows
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.training import devices, lanes, space, vector_plan
from catvec_jax.training.feeds import Rows
from catvec_jax.training.finite import halve
from catvec_jax.training.job import Job, state_shapes
from catvec_jax.training.lesson import Lesson
from catvec_jax.training.loop import fit
from catvec_jax.training.text_feed import TextFeed, halo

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


def learn_vectors(
    recipe: Custom, before: VectorModel | None, lesson: Lesson, number: int
) -> tuple[list[VectorModel], list[float]]:
    """The member once for each of `lesson.sources`, and the loss in each epoch.

    Rows that were trained before are frozen, so the stored vectors of old items stay true.
    Only a known entity's row goes on learning.
    """
    trained = _train(recipe, before, lesson, number)
    devices.release_memory()
    member = _member(recipe, before, lesson, trained)
    wanted = [before.encoded] if before else lesson.sources
    sources = [member.encoded or (source and "offsets" in member.tables) for source in wanted]
    if all(sources):
        trained.tables.clear()  # a row for every entity, which encoding has no use for
    devices.release_memory()
    whiten = not before and not lesson.beside_classifier
    variants = {
        source: space.with_items(member, lesson.corpus, trained.vectors, source, whiten)
        for source in set(sources)
    }
    return [variants[source] for source in sources], trained.losses


def _train(recipe: Custom, before: VectorModel | None, lesson: Lesson, number: int) -> _Trained:
    settings, corpus = lesson.settings, lesson.corpus
    vocabulary, given = _vocabulary(before, lesson)
    word_ids, (entity, names) = vocabulary.find(lesson.words.hashes), _entities(before, lesson)
    tokens = max(int(lesson.words.counts[word_ids >= 0].sum()), 1)
    slots = vector_plan.batch_size(recipe, lesson, tokens)
    entities = int(entity.max(initial=len(names))) + 1
    used = core.Sizes(len(vocabulary), entities, len(lesson.categories))
    shape = vector_plan.shape(recipe, lesson, used, slots)
    shapes, count = state_shapes(shape), vector_plan.lane_count(recipe, lesson, shape, tokens)
    needed = devices.size_of(shapes) + (count - 1) * lanes.extra_bytes(shapes)
    what = f"{used.words:,} words and {entities:,} entities at {settings.dim} dimensions"
    stored = len(corpus) * settings.dim * 2
    devices.require_memory(needed + stored, lesson.stage.mesh, f"{recipe.name}'s {what}")

    tree = _tree(before, vocabulary) if recipe.output == "hs" else None
    counts = np.pad(vocabulary.counts, (0, shape.sizes.words - used.words))
    noise = core.make_noise(counts, settings.subsample, tree and _padded(tree, shape.sizes.words))
    start, frozen = _starting_rows(before, given, shapes.params, lesson)
    epochs = settings.epochs or (before.epochs if before else vector_plan.epochs(lesson, tokens))
    categories = lesson.items.categories.take(np.arange(lesson.known, len(lesson.items)))
    rows = Rows(entity, categories, lesson.importance()[lesson.known :])
    shards = ((some, corpus.word_ids(some).renumber(word_ids)) for some in corpus.shards)
    gentle = settings.optimizer == "sgd"
    feed = TextFeed(shards, rows, shape.config, noise.tree, slots, epochs, gentle, count)
    job = Job(
        recipe.name, shape, feed, noise, epochs, settings.seed, start=start, frozen_rows=frozen
    )
    tables, _, losses = fit(job, lesson.stage, number)
    return _Trained(tables, shape.config, vocabulary, names, rows, tree, epochs, losses)


def _member(
    recipe: Custom, before: VectorModel | None, lesson: Lesson, trained: _Trained
) -> VectorModel:
    """All of the member but the items that the lesson adds."""
    config, vocabulary, tree = trained.config, trained.vocabulary, trained.tree
    words, known = len(vocabulary), len(before.vocabulary) if before else 0
    used = {"entity": len(trained.entities), "category": len(lesson.categories)}
    kept = {
        name: halve(recipe.name, table[: used.get(name, words)])
        for name, table in trained.tables.items()
    }
    if before and tree and words > known:
        # The grafted root is on every old word's path too, and would move every old text's vector.
        kept["output"][words - 2] = 0
    centre = before.centre if before else _centre(trained, lesson)
    if not halo(config) and isinstance(recipe.output, str):
        rows = len(trained.tables["output"])
        counts = np.pad(vocabulary.counts, (0, rows - words))
        offsets = space.offsets(
            trained.tables, centre, counts, tree and _padded(tree, rows), config
        )
        kept["offsets"] = halve(recipe.name, offsets[:words])
        kept["offsets"][:known] = before.tables["offsets"] if before else 0
    new_idf = idf(np.minimum(vocabulary.counts[known:], len(lesson.items)), len(lesson.items))
    chances = core.noise_probabilities(vocabulary.counts)
    draws = np.random.default_rng(lesson.settings.seed).choice(
        words, (ITERATIONS, DRAWS), p=chances
    )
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


def _centre(trained: _Trained, lesson: Lesson) -> Float[np.ndarray, " dim"]:
    """The mean vector of the training rows, or of their words."""
    if "entity" in trained.tables:
        sums = [trained.vectors(rows).sum(0) for rows in lesson.corpus.runs()]
        return np.sum(sums, axis=0) / np.float32(len(lesson.corpus))
    counts = trained.vocabulary.counts
    return (counts / counts.sum()).astype(np.float32) @ trained.tables["word"][: len(counts)]


def _vocabulary(before: VectorModel | None, lesson: Lesson) -> tuple[Vocabulary, np.ndarray | None]:
    """The words, and the pretrained vectors of the first of them."""
    seen, given = lesson.words, None
    vocabulary = before.vocabulary if before else Vocabulary()
    if lesson.pretrained and not before:
        rows = find_rows(lesson.pretrained, seen.words, lesson.corpus.reader.langs is not None)
        vocabulary = vocabulary.grown(seen._replace(counts=seen.counts * (rows >= 0)), 1)
        seen = seen._replace(counts=seen.counts * (rows < 0))
        if not len(vocabulary):
            raise CatvecError(
                f"None of the {len(lesson.pretrained):,} pretrained words, such as "
                f"{lesson.pretrained.keys[0]!r}, is in the texts. Use vectors for their language."
            )
        ids = vocabulary.find(seen.hashes)
        given = lesson.pretrained.vectors[rows[ids >= 0][np.argsort(ids[ids >= 0])]]
    grown = vocabulary.grown(seen, lesson.min_count)
    if not len(grown) and not lesson.settings.min_count:
        grown = vocabulary.grown(seen, 1)
    if not len(grown):
        raise CatvecError(
            f"No word is seen {lesson.min_count} times, so none can be learnt. Lower --min-count."
        )
    return grown, given


def _entities(
    before: VectorModel | None, lesson: Lesson
) -> tuple[Int[np.ndarray, " rows"], list[str]]:
    """Each row's entity id, and the names of the entities that have one."""
    corpus, names = lesson.corpus, before.entities if before else []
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
    before: VectorModel | None, given: np.ndarray | None, tables: core.Params, lesson: Lesson
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """The rows that do not start afresh, and how many of each table's are frozen."""
    if before:
        start = {name: before.tables[name] for name in tables}
        frozen = {name: len(rows) for name, rows in start.items() if name != "entity"}
        frozen["output"] -= bool(before.tree)  # a tree has one node fewer than it has words
        trained = lesson.sizes_before > 0
        frozen["category"] = len(trained) if trained.all() else int(trained.argmin())
        return start, frozen
    if given is None:
        return {}, {}
    table = "word" if "word" in tables else "output"
    return {table: given}, {table: len(given) * lesson.settings.freeze_words}
