"""What the data and the device decide about training one of the thesis's models."""

from typing import Any

import numpy as np

from catvec_jax import core
from catvec_jax.settings import DBOW, DM, Custom
from catvec_jax.training import devices, lanes
from catvec_jax.training.job import Shape, state_shapes
from catvec_jax.training.lesson import Lesson

RATES = {
    "dbow": {"row-adagrad": 0.7, "adagrad": 0.08, "adam": 0.015, "sgd": 0.05},
    "ev-dbow-neg": {"row-adagrad": 0.7, "adagrad": 0.08, "adam": 0.015, "sgd": 0.1},
    "windowed": {"row-adagrad": 1.5, "adagrad": 0.15, "adam": 0.015, "sgd": 0.07},
    "windowed-hs": {"row-adagrad": 1.5, "adagrad": 0.1, "adam": 0.015, "sgd": 0.15},
}
LANE_TOKENS, LANE_BYTES = 500_000, 1_250_000_000
"""A second lane needs an epoch of this many words to repay it, and may take this much memory."""


def shape(recipe: Custom, lesson: Lesson, rows: core.Sizes, slots: int) -> Shape:
    """The state for tables that need these `rows`."""
    sizes = core.Sizes(*(devices.capacity(count, lesson.stage.mesh) for count in rows))
    windowed = "windowed-hs" if recipe.output == "hs" else "windowed"
    rates = RATES.get(recipe.name, RATES["dbow" if recipe.model in DBOW else windowed])
    # DM moves an entity so little that a random start would stay as noise in its vector.
    zeroed = ("entity",) if recipe.model in DM else ()
    return Shape(_config(recipe, lesson, slots), sizes, lesson.optimizer(rates), zeroed=zeroed)


def batch_size(recipe: Custom, lesson: Lesson, tokens: int) -> int:
    """Slots a step: what fits a core's cache or fills an accelerator, and many steps an epoch.

    Plain SGD adds up the gradients of a repeated word unscaled, so it needs small steps.
    """
    settings, power = lesson.settings, 2 ** int(np.log2(tokens))
    most = 512 if recipe.output == "hs" else 1600 if recipe.model in DBOW else 1024
    if settings.optimizer == "sgd":
        most = 128
    elif not devices.on_cpu():
        most = max(most, min(2**17, power // 64))
    return settings.batch_size or max(64, min(most, power // 16))


def epochs(lesson: Lesson, tokens: int) -> int:
    """A budget of words."""
    budget, least, most = (6e6, 1, 12) if lesson.beside_classifier else (40e6, 5, 50)
    return int(np.clip(round(budget / tokens), least, most))


def lane_count(recipe: Custom, lesson: Lesson, shape: Shape, tokens: int) -> int:
    """Two, for a member that has the CPU to itself. Cores are not counted, so that the same
    command gives the same model on any CPU."""
    settings = lesson.settings
    alone = devices.has_cores(lesson.stage.mesh) and len(settings.recipes) == 1
    mergeable = settings.optimizer == "row-adagrad" and isinstance(recipe.model, str)
    mergeable &= recipe.name != "ev-dm-neg"  # on long texts, lanes cost it up to ten points
    worthwhile = tokens >= LANE_TOKENS and lanes.extra_bytes(state_shapes(shape)) <= LANE_BYTES
    return 2 if alone and mergeable and worthwhile else 1


def _config(recipe: Custom, lesson: Lesson, slots: int) -> core.Config:
    settings, dbow = lesson.settings, recipe.model in DBOW
    pooling: Any = settings.pooling or ("sum" if dbow else "mean")
    long = lesson.corpus.lengths.mean() > 50
    # A long text's merged words give each draw more weight, and share the cost of more draws.
    draws = 128 if long and not lesson.beside_classifier else 32
    shared = (max(slots // 1600, 1), draws) if dbow else (max(slots // 128, 1), 8)
    if recipe.model in ("ev-dm", "skipgram"):  # fewer draws cost these accuracy
        shared = (max(slots // 256, 1), 16)
    if settings.optimizer == "sgd":
        shared = (max(slots // 32, 1), 16)
    return core.Config(
        recipe.model,
        recipe.output,
        settings.dim,
        pooling,
        settings.window,
        settings.shrink_windows,
        settings.shrink_windows and recipe.model in DM,
        settings.negatives,
        shared if settings.shared_negatives else None,
        dense_nodes=(512 if long else 128) if dbow else 16,
    )
