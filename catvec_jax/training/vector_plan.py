"""What the data and the device decide about training one of the thesis's models."""

from typing import Any

import numpy as np
import optax

from catvec_jax import core
from catvec_jax.settings import DBOW, DM, Custom, Settings
from catvec_jax.training import devices, lanes
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import choose_optimizer

RATES = {
    "dbow": {"row-adagrad": 0.7, "adagrad": 0.08, "adam": 0.015, "sgd": 0.05},
    "ev-dbow-neg": {"row-adagrad": 0.7, "adagrad": 0.08, "adam": 0.015, "sgd": 0.1},
    "windowed": {"row-adagrad": 1.5, "adagrad": 0.15, "adam": 0.015, "sgd": 0.07},
    "windowed-hs": {"row-adagrad": 1.5, "adagrad": 0.1, "adam": 0.015, "sgd": 0.15},
}
LANE_TOKENS, LANE_BYTES = 500_000, 1_250_000_000
"""A second lane needs an epoch of this many words to repay it, and may take this much memory."""


def optimizer(recipe: Custom, settings: Settings) -> optax.GradientTransformation:
    windowed = "windowed-hs" if recipe.output == "hs" else "windowed"
    rates = RATES.get(recipe.name, RATES["dbow" if recipe.model in DBOW else windowed])
    return choose_optimizer(settings, rates)


def batch_size(recipe: Custom, stage: Stage, tokens: int) -> int:
    """Slots a step: what fits a core's cache or fills an accelerator, and many steps an epoch.

    Plain SGD adds up the gradients of a repeated word unscaled, so it needs small steps.
    """
    settings, power = stage.settings, 2 ** int(np.log2(tokens))
    most = 512 if recipe.output == "hs" else 1600 if recipe.model in DBOW else 1024
    if settings.optimizer == "sgd":
        most = 128
    elif not devices.on_cpu():
        most = max(most, min(2**17, power // 64))
    return settings.batch_size or max(64, min(most, power // 16))


def epochs(stage: Stage, tokens: int) -> int:
    """A budget of words."""
    budget, least, most = (6e6, 1, 12) if stage.beside_classifier else (40e6, 5, 50)
    return int(np.clip(round(budget / tokens), least, most))


def lane_count(recipe: Custom, stage: Stage, shapes: core.State, tokens: int) -> int:
    """Two, for a member that has the CPU to itself. Cores are not counted, so that the same
    command gives the same model on any CPU."""
    settings = stage.settings
    alone = devices.has_cores(stage.mesh) and len(settings.recipes) == 1
    mergeable = settings.optimizer == "row-adagrad" and isinstance(recipe.model, str)
    mergeable &= recipe.name != "ev-dm-neg"  # on long texts, lanes cost it up to ten points
    worthwhile = tokens >= LANE_TOKENS and lanes.extra_bytes(shapes) <= LANE_BYTES
    return 2 if alone and mergeable and worthwhile else 1


def config(recipe: Custom, stage: Stage, slots: int) -> core.Config:
    settings, dbow = stage.settings, recipe.model in DBOW
    pooling: Any = settings.pooling or ("sum" if dbow else "mean")
    long = stage.corpus.lengths.mean() > 50
    # A long text's merged words give each draw more weight, and share the cost of more draws.
    draws = 128 if long and not stage.beside_classifier else 32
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
