"""Training a model that predicts words, from nothing or from where it stands."""

from dataclasses import replace

import numpy as np

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.members.design import builtin_names, row_kinds
from catvec_jax.members.vectors import VectorModel
from catvec_jax.text.spill import Shards
from catvec_jax.training import devices, lanes, vector_plan
from catvec_jax.training.encoding import Encoded, encode_words
from catvec_jax.training.loop import fit
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import (
    Rows,
    choose_optimizer,
    host_tables,
    start_state,
    state_shapes,
)
from catvec_jax.training.tables import given_rows
from catvec_jax.training.vector_member import vector_members
from catvec_jax.training.word_rehearsal import with_old_texts


def train_vectors(
    config: core.Config, before: VectorModel | None, stage: Stage, number: int
) -> tuple[list[VectorModel], list[float]]:
    """The member once for each of `stage.encodings`, and the loss in each epoch.

    Rows that were trained before are frozen, so the stored vectors of old items stay true.
    Only a known entity's row goes on learning.
    """
    settings, name = stage.settings, stage.settings.recipes[number].name
    config = before.design.continued(config) if before else config
    data = encode_words(stage, before, config.needs_tree, not all(builtin_names(config)))
    tokens = max(int(stage.words.counts[data.vocabulary.find(stage.words.hashes) >= 0].sum()), 1)
    stage = stage.on_devices(vector_plan.useful_devices(tokens))
    slots = vector_plan.batch_size(config, stage, tokens)
    config = vector_plan.with_sampling(config, stage, slots)
    epochs = settings.epochs or (before.epochs if before else vector_plan.epochs(stage, tokens))
    optimizer = choose_optimizer(settings, vector_plan.rates(config, epochs), config)
    rows, frozen = _starting_rows(before, data, config)
    rehearses = config.architecture.own and not stage.beside_classifier
    roomy = with_old_texts(data, before) if before and rehearses else data
    sizes = core.Sizes(*(stage.capacity(number, k, n) for k, n in roomy.sizes._asdict().items()))
    roomy = replace(roomy, sizes=sizes)

    shapes = state_shapes(config, roomy.sizes, optimizer)
    count = vector_plan.lane_count(config, stage, shapes, tokens)
    needed = devices.size_of(shapes) + (count - 1) * lanes.extra_bytes(shapes)
    what = f"{data.sizes.words:,} words and {data.sizes.entities:,} entities"
    devices.require_memory(
        needed + len(stage.corpus) * settings.dim * 2,
        stage.mesh,
        f"{name}'s {what} at {settings.dim} dimensions",
    )

    sgd = vector_plan.uses_sgd(settings)
    batches = core.batches(
        roomy,
        config,
        epochs,
        seed=settings.seed,
        size=slots,
        cooldown=None if settings.departs or sgd else 0,
        merge=not sgd,  # a merged word would make SGD's step too long
        widest=vector_plan.widest_strip(config, stage),
        lanes=count,
        devices=stage.devices,
        store=Shards(),
    )
    state, losses = fit(
        start_state(config, roomy.sizes, optimizer, stage, rows),
        *(stage, number, batches, roomy.noise, optimizer),
        frozen_rows=frozen | _trained_categories(roomy, config),
    )
    tables = host_tables(state)
    del state, batches
    return vector_members(name, tables, roomy, config, epochs, before), losses


def _starting_rows(
    before: VectorModel | None, data: Encoded, config: core.Config
) -> tuple[dict[str, Rows], dict[str, int]]:
    """The rows that do not start afresh, and how many of each table's are frozen."""
    settings, kinds = data.stage.settings, row_kinds(config)
    if before is None:
        rows = given_rows(data, config)
        if data.pretrained is None:
            return rows, {}
        table = "word" if "word" in kinds else "output"
        if table in rows:
            raise CatvecError(
                f"Both `tables` and `word_vectors` would start the table {table!r}. Give one."
            )
        frozen = {table: len(data.pretrained) * settings.freeze_words}
        return rows | {table: Rows(data.pretrained)}, frozen
    known = {"words": len(before.vocabulary), "entities": 0}
    frozen = {name: known.get(kind, core.PAD) for name, kind in kinds.items()}
    frozen["output"] -= bool(before.tree)  # a tree has one node fewer than it has words
    return {name: Rows(before.tables[name]) for name in kinds}, frozen


def _trained_categories(data: Encoded, config: core.Config) -> dict[str, np.ndarray]:
    """For each table of categories or nodes, a mask of the rows that old items have trained."""
    trained, sizes = np.flatnonzero(data.stage.sizes_before), data.sizes
    nodes = trained[:0] if data.ancestors is None else data.ancestors[trained]
    masks = {
        "categories": np.isin(np.arange(sizes.categories), trained),
        "nodes": np.isin(np.arange(sizes.nodes), nodes),
    }
    return {name: masks[kind] for name, kind in row_kinds(config).items() if kind in masks}
