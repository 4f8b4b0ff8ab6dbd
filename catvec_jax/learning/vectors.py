"""Training the thesis's models, from nothing or from where they stand."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.data.features import idf
from catvec_jax.data.vocabulary import Vocabulary
from catvec_jax.errors import CatvecError
from catvec_jax.learning import devices, space
from catvec_jax.learning.feeds import Rows
from catvec_jax.learning.lesson import Lesson
from catvec_jax.learning.loop import Job, Shape, fit, halve, state_shapes
from catvec_jax.learning.text_feed import TextFeed, halo
from catvec_jax.members.base import Directions
from catvec_jax.members.vectors import VectorModel
from catvec_jax.settings import Custom

RATES = {
    "dbow": {"row-adagrad": 0.7, "adagrad": 0.08, "adam": 0.015, "sgd": 0.05},
    "ev-dbow-neg": {"row-adagrad": 0.7, "adagrad": 0.08, "adam": 0.015, "sgd": 0.1},
    "windowed": {"row-adagrad": 1.5, "adagrad": 0.15, "adam": 0.015, "sgd": 0.07},
    "windowed-hs": {"row-adagrad": 1.5, "adagrad": 0.1, "adam": 0.015, "sgd": 0.15},
}
ITERATIONS, DRAWS, FIT_RATE = 20, 32, 4.0
"""The iterated fit's steps, its negatives in each, and its rate."""


def learn_vectors(
    recipe: Custom, before: VectorModel | None, lesson: Lesson, number: int
) -> tuple[list[VectorModel], list[float]]:
    """The member once for each of `lesson.sources`, and the loss in each epoch.

    Rows that were trained before are frozen, so the stored vectors of old items stay true.
    Only a known entity's row goes on learning.
    """
    settings, corpus, mesh = lesson.settings, lesson.corpus, lesson.stage.mesh
    vocabulary, given = _vocabulary(before, lesson)
    word_ids, known = vocabulary.ids(corpus.words), len(before.vocabulary) if before else 0
    entity, names = _entities(before, lesson)
    tokens = max(int(lesson.word_counts[word_ids >= 0].sum()), 1)
    slots = settings.batch_size or _batch_size(tokens, recipe, settings.optimizer)
    config = _config(recipe, lesson, slots)
    rows = (len(vocabulary), int(entity.max(initial=len(names))) + 1, len(lesson.categories))
    sizes = core.Sizes(*(devices.capacity(count, mesh) for count in rows))
    kind = ("windowed-hs" if recipe.output == "hs" else "windowed") if halo(config) else "dbow"
    rates = RATES.get(recipe.name, RATES[kind])
    # DM moves an entity so little that a random start would stay as noise in its vector.
    zeroed = ("entity",) if recipe.model in ("ev-dm", "cv-dm") else ()
    shape = Shape(config, sizes, lesson.optimizer(rates), zeroed=zeroed)
    tables = state_shapes(shape).params
    devices.require_memory(
        devices.size_of(state_shapes(shape)) + len(corpus) * settings.dim * 2,
        mesh,
        f"{recipe.name}'s {rows[0]:,} words and {rows[1]:,} entities at {config.dim} dimensions",
    )

    tree = _tree(before, vocabulary) if recipe.output == "hs" else None
    counts = np.pad(vocabulary.counts, (0, sizes.words - len(vocabulary)))
    noise = core.make_noise(counts, settings.subsample, tree and _padded(tree, sizes.words))
    start, frozen = _starting_rows(before, given, tables, lesson)
    epochs = settings.epochs or (before.epochs if before else _epochs(tokens, lesson))
    categories = lesson.items.categories.take(np.arange(lesson.known, len(lesson.items)))
    feed = TextFeed(
        ((rows, corpus.word_ids(rows).renumber(word_ids)) for rows in corpus.shards),
        Rows(entity, categories, lesson.importance()[lesson.known :]),
        config,
        noise.tree,
        slots,
        epochs,
        gentle=settings.optimizer == "sgd",
    )
    job = Job(
        recipe.name, shape, feed, noise, epochs, settings.seed, start=start, frozen_rows=frozen
    )
    fitted = fit(job, lesson.stage, number)
    del job, feed

    def trained(rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        return space.trained_vectors(
            fitted.tables, entity[rows], categories.take(rows), config.pooling
        )

    used = {"word": rows[0], "output": rows[0], "entity": len(names), "category": rows[2]}
    kept = {name: halve(recipe.name, table[: used[name]]) for name, table in fitted.tables.items()}
    if before and tree and rows[0] > known:
        # The grafted root is on every old word's path too, and would move every old text's vector.
        kept["output"][rows[0] - 2] = 0
    if before:
        centre = before.centre
    elif "entity" in kept:
        centre = np.sum([trained(part).sum(0) for part in corpus.runs()], axis=0) / np.float32(
            len(corpus)
        )
    else:
        centre = (counts / counts.sum()).astype(np.float32) @ fitted.tables["word"]
    if not halo(config) and isinstance(recipe.output, str):
        offsets = space.offsets(fitted.tables, centre, counts, noise.tree, config)
        kept["offsets"] = halve(recipe.name, offsets[: rows[0]])
        kept["offsets"][:known] = before.tables["offsets"] if before else 0
    new_idf = idf(np.minimum(vocabulary.counts[known:], len(lesson.items)), len(lesson.items))
    chances = core.noise_probabilities(vocabulary.counts)
    draws = np.random.default_rng(settings.seed).choice(rows[0], (ITERATIONS, DRAWS), p=chances)
    model, output = (
        part if isinstance(part, str) else "custom" for part in (recipe.model, recipe.output)
    )
    member = VectorModel(
        recipe.name,
        model,
        output,
        config.pooling,
        config.window,
        config.empty_windows,
        config.negatives,
        epochs,
        vocabulary,
        np.append(before.idf, new_idf) if before else new_idf,
        kept,
        names,
        {"nodes": np.asarray(tree.nodes), "signs": np.asarray(tree.signs)} if tree else {},
        before.draws if before else draws.astype(np.int32),
        FIT_RATE,
        centre,
        before.whitening if before else None,
        before.items if before else Directions.of(np.zeros((0, len(centre)))),
        encoded="entity" not in kept,
        custom=recipe,
    )

    wanted = [before.encoded] if before else lesson.sources
    sources = [member.encoded or (source and "offsets" in kept) for source in wanted]
    whiten = not before and not lesson.beside_classifier
    variants = {
        source: space.with_items(member, corpus, trained, source, whiten) for source in set(sources)
    }
    return [variants[source] for source in sources], fitted.losses


def _vocabulary(before: VectorModel | None, lesson: Lesson) -> tuple[Vocabulary, np.ndarray | None]:
    """The words, and the pretrained vectors of the first of them."""
    words, counts, given = lesson.corpus.words, lesson.word_counts, None
    vocabulary = before.vocabulary if before else Vocabulary()
    if lesson.pretrained and not before:
        rows = lesson.pretrained.rows(words, lesson.corpus.reader.langs is not None)
        vocabulary, counts = vocabulary.grown(words, counts * (rows >= 0), 1), counts * (rows < 0)
        if not len(vocabulary):
            raise CatvecError(
                f"None of the {len(lesson.pretrained):,} pretrained words, such as "
                f"{lesson.pretrained.keys[0]!r}, is in the texts. Use vectors for their language."
            )
        ids = vocabulary.ids(words)
        given = lesson.pretrained.vectors[rows[ids >= 0][np.argsort(ids[ids >= 0])]]
    grown = vocabulary.grown(words, counts, lesson.min_count)
    if not len(grown) and not lesson.settings.min_count:
        grown = vocabulary.grown(words, counts, 1)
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


def _config(recipe: Custom, lesson: Lesson, slots: int) -> core.Config:
    settings, dbow = lesson.settings, recipe.model in ("ev-dbow", "cv-dbow")
    pooling: Any = settings.pooling or ("sum" if dbow else "mean")
    shared = (max(slots // 1600, 1), 32) if dbow else (max(slots // 256, 1), 16)
    if settings.optimizer == "sgd":
        shared = (max(slots // 32, 1), 16)
    return core.Config(
        recipe.model,
        recipe.output,
        settings.dim,
        pooling,
        settings.window,
        settings.shrink_windows,
        settings.shrink_windows and recipe.model in ("ev-dm", "cv-dm"),
        settings.negatives,
        shared if settings.shared_negatives else None,
        dense_nodes=(512 if lesson.corpus.lengths.mean() > 50 else 128) if dbow else 32,
    )


def _batch_size(tokens: int, recipe: Custom, optimizer: Any) -> int:
    """Slots a step: what fits a core's cache or fills an accelerator, and many steps an epoch.

    Plain SGD adds up the gradients of a repeated word unscaled, so it needs small steps.
    """
    most = 512 if recipe.output == "hs" else 1600 if "dbow" in recipe.name else 1024
    if optimizer == "sgd":
        most = 128
    elif not devices.on_cpu():
        most = max(most, min(2**17, 2 ** int(np.log2(tokens)) // 64))
    return max(64, min(most, 2 ** int(np.log2(tokens)) // 16))


def _epochs(tokens: int, lesson: Lesson) -> int:
    """A budget of words."""
    budget, least, most = (6e6, 1, 12) if lesson.beside_classifier else (40e6, 5, 50)
    return int(np.clip(round(budget / tokens), least, most))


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
        old = lesson.items.categories.values[: lesson.items.categories.offsets[lesson.known]]
        trained = np.bincount(old, minlength=len(lesson.categories)) > 0
        frozen["category"] = len(trained) if trained.all() else int(trained.argmin())
        return start, frozen
    if given is None:
        return {}, {}
    table = "word" if "word" in tables else "output"
    return {table: given}, {table: len(given) * lesson.settings.freeze_words}
