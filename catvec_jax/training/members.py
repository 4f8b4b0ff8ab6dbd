"""Training every member of a model on a stage's rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from catvec_jax.inference.trained import Trained
from catvec_jax.members.items import Directions
from catvec_jax.members.protocol import Member
from catvec_jax.members.vectors import OutsideVectors
from catvec_jax.training import devices
from catvec_jax.training.classifier import train_classifier
from catvec_jax.training.configs import classifies, member_configs
from catvec_jax.training.parallel import in_parallel
from catvec_jax.training.pretrained import train_pretrained
from catvec_jax.training.stage import Stage
from catvec_jax.training.vectors import train_vectors

LARGE = 300_000
"""An update holds each member twice. From this many items on, they take turns to save memory."""


def train_members(stage: Stage, in_threads: bool = True) -> list[Trained]:
    """The stage's model once it knows the corpus too, for each of `stage.encodings`."""
    jobs = [partial(_train, stage, number) for number in range(len(stage.settings.recipes))]
    if in_threads:
        together = devices.has_cores(stage.mesh) and stage.known < LARGE
        results = in_parallel(jobs, stage.control, len(jobs) if together else 1)
    else:
        results = [job() for job in jobs]
    if stage.encoder or stage.model.pretrained:
        job = partial(_train_pretrained, stage)  # after the others, since it uses every core
        results += in_parallel([job], stage.control, 1) if in_threads else [job()]
    devices.release_memory()
    history = stage.model.history or [losses for _, losses in results]
    categories = stage.model.categories.counted(stage.items.categories.values)
    model = replace(stage.model, items=stage.items, categories=categories, history=history)
    return [
        replace(model, members=[variants[min(index, len(variants) - 1)] for variants, _ in results])
        for index in range(len(stage.encodings))
    ]


def _train_pretrained(stage: Stage) -> tuple[Sequence[Member], list[float]]:
    member, losses = train_pretrained(stage.model.pretrained, stage)
    return [member], losses


def _train(stage: Stage, number: int) -> tuple[Sequence[Member], list[float]]:
    recipe = stage.settings.recipes[number]
    before: Any = stage.model.members[number] if stage.model.members else None
    if (config := member_configs(stage.settings)[number]) is None:
        vectors = stage.corpus.outside[recipe.name]
        items = before.items if before else Directions.none(vectors.shape[1])
        return [OutsideVectors(recipe.name, items.then([vectors], len(vectors)))], []
    if classifies(config):
        member, losses = train_classifier(config, before, stage, number)
        return [member], losses
    return train_vectors(config, before, stage, number)
