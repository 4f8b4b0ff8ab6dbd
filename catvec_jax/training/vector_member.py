"""From the trained tables of a model that predicts words to a member."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float, Int

from catvec_jax import core
from catvec_jax.members.design import Design
from catvec_jax.members.items import Directions
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.features import idf
from catvec_jax.training import devices, space, vector_plan
from catvec_jax.training.encoding import Encoded
from catvec_jax.training.state import stored_tables, to_float16

ITERATIONS, DRAWS, FIT_RATE = 20, 32, 4.0
"""The iterated fit's steps, its negatives in each, and its rate."""
THESIS_DRAWS = 256
"""With no mean taken off, the error of few negatives would stay in every fitted vector."""
UNKNOWN = 0.1
"""Texts that differ only in words with no vector get a cosine of about 0.99."""
ITEM_NUMBERS = 2**22
"""A model keeps its items' entity rows while they hold no more numbers than this."""

_item_vectors = jax.jit(core.item_vectors, static_argnames="config")


def vector_members(
    name: str,
    tables: dict[str, np.ndarray],
    data: Encoded,
    config: core.Config,
    epochs: int,
    before: VectorModel | None = None,
) -> list[VectorModel]:
    """The member once for each of the stage's `encodings`. It empties `tables`, to save memory."""
    stage, design = data.stage, Design.of(config, data.nodes)
    design = replace(design, summed=before.design.summed) if before else design
    trained = _trained_vectors(tables, data, design, config)
    devices.release_memory()
    centre = before.centre if before else _centre(tables, trained, data, config)
    member = _without_items(name, tables, data, design, centre, epochs, before)
    if (
        "offsets" in before.tables
        if before
        else vector_plan.has_closed_form(config, stage.settings)
    ):
        member = space.with_offsets(member, tables["output"], data, before)
    if not before and config.architecture.own and stage.settings.departs:
        member = space.aligned(member, stage.corpus, trained)
    member = replace(member, item_rows=_item_rows(member, tables, data, before))

    if before or not config.architecture.own:
        encodings = [before.encoded if before else True]
    else:
        encodings = [wanted and "offsets" in member.tables for wanted in stage.encodings]
    if all(encodings):
        tables.clear()
    devices.release_memory()
    whiten = not before and not stage.beside_classifier and stage.settings.departs
    # Under an adaptive optimiser, a bag of words gives its longest directions to the categories,
    # if it has rows for them. The trial on training texts would then choose whitening wrongly.
    if not config.architecture.windows and not vector_plan.entity_only(config):
        whiten &= vector_plan.uses_sgd(stage.settings)
    variants = {
        encoded: space.with_items(member, stage.corpus, trained, encoded, whiten)
        for encoded in set(encodings)
    }
    return [variants[encoded] for encoded in encodings]


def _trained_vectors(
    tables: dict[str, np.ndarray], data: Encoded, design: Design, config: core.Config
) -> space.Vectors:
    def summed(rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        """Entity plus category, as the thesis stores them. NumPy spares a compilation."""
        own = tables["entity"].take(data.entity[rows], axis=0)
        if "category" not in (config.architecture.own or ()):
            return own
        named, table = data.categories.take(rows), tables["category"]
        mean = named.matrix(len(table), 1 / named.lengths[named.rows]) @ table
        return np.hstack([own, mean]) if config.pooling == "concat" else own + mean

    def hidden(rows: Int[np.ndarray, " rows"]) -> Float[np.ndarray, "rows dim"]:
        named = data.categories.take(rows).padded(max(data.categories.lengths.max(), 1), core.PAD)
        arguments = tables, data.entity[rows], named, data.noise.ancestors, config
        return np.asarray(_item_vectors(*arguments))

    return summed if design.summed else hidden


def _centre(
    tables: dict[str, np.ndarray], trained: space.Vectors, data: Encoded, config: core.Config
) -> Float[np.ndarray, " dim"]:
    """The mean vector of the training rows, or of their words. The thesis takes nothing off."""
    corpus, counts = data.stage.corpus, data.counts
    if config.architecture.own:
        mean = np.sum([trained(rows).sum(0) for rows in corpus.runs()], 0) / np.float32(len(corpus))
    else:
        mean = (counts / counts.sum()).astype(np.float32) @ tables["word"][: len(counts)]
    return mean if data.stage.settings.departs else np.zeros_like(mean)


def _without_items(
    name: str,
    tables: dict[str, np.ndarray],
    data: Encoded,
    design: Design,
    centre: Float[np.ndarray, " dim"],
    epochs: int,
    before: VectorModel | None,
) -> VectorModel:
    stage, tree = data.stage, data.tree
    words, known = len(data.vocabulary), len(before.vocabulary) if before else 0
    kept = stored_tables(name, tables, design, data)
    if before and tree and words > known:
        tree = _with_old_paths(tree, core.Tree(**before.tree))
    new_idf = idf(np.minimum(data.counts[known:], len(stage.items)), len(stage.items))
    shape = ITERATIONS, DRAWS if stage.settings.departs else THESIS_DRAWS
    rng, chances = np.random.default_rng(stage.settings.seed), core.noise_probabilities(data.counts)
    return VectorModel(
        name=name,
        design=design,
        epochs=epochs,
        vocabulary=data.vocabulary,
        idf=np.append(before.idf, new_idf) if before else new_idf,
        tables=kept,
        entities=data.entities,
        tree={"nodes": np.asarray(tree.nodes), "signs": np.asarray(tree.signs)} if tree else {},
        draws=before.draws if before else rng.choice(words, shape, p=chances).astype(np.int32),
        fit_rate=FIT_RATE,
        centre=centre,
        whitening=before.whitening if before else None,
        items=before.items if before else Directions.none(len(centre)),
        encoded=False,
        fit_centre=before.fit_centre if before else None,
        unknown=before.unknown if before else UNKNOWN * stage.settings.departs,
    )


def _with_old_paths(tree: core.Tree, old: core.Tree) -> core.Tree:
    """The grafted root would move every old text's vector, so only new words' paths keep it."""
    nodes, signs = np.array(tree.nodes), np.array(tree.signs)
    words, depth = np.shape(old.nodes)
    nodes[:words], signs[:words] = core.PAD, 0
    nodes[:words, :depth], signs[:words, :depth] = old.nodes, old.signs
    return core.Tree(nodes, signs)


def _item_rows(
    member: VectorModel, tables: dict[str, np.ndarray], data: Encoded, before: VectorModel | None
) -> dict[str, np.ndarray]:
    """Only `Model.tables` reads them, so a large model and the default model do without."""
    stage = data.stage
    small = len(stage.items) * member.design.dim <= ITEM_NUMBERS and not stage.beside_classifier
    if not small or data.entities or (before and not before.item_rows):
        return {}
    names = member.design.tables_of("entities")
    new = {
        name: to_float16(member.name, tables[name][data.entity[: len(stage.corpus)]])
        for name in names
    }
    return {n: np.vstack([before.item_rows[n], new[n]]) for n in names} if before else new
