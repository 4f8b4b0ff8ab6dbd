"""Each member's `core.Config`, from its record and the settings. No name decides anything."""

from dataclasses import replace
from typing import Any

from catvec_jax import core
from catvec_jax.members.design import recipe_config
from catvec_jax.settings import Custom, Settings

MARGIN = 9.0
"""What a classifier's softmax takes off the true logit."""


def member_configs(settings: Settings) -> list[core.Config | None]:
    """`None` for a member whose vectors come from outside."""
    return [_config(one, settings) if isinstance(one, Custom) else None for one in settings.recipes]


def classifies(config: core.Config | None) -> bool:
    return config is not None and config.architecture.predicts == "categories"


def learns_codes(config: core.Config) -> bool:
    """A classifier's `output` holds fixed codes, unless the model or the loss declares it."""
    declared = (*config.architecture.tables, *config.output_layer.tables)
    return any(table.name == "output" for table in declared)


def _config(recipe: Custom, settings: Settings) -> core.Config:
    config = recipe_config(
        recipe,
        dim=settings.dim,
        window=settings.window,
        shrink=settings.shrink_windows,
        negatives=settings.negatives,
    )
    model = config.architecture
    pooling: Any = settings.pooling or model.pooling
    if classifies(config):
        shared = config.shared if settings.shared_negatives else None
        return replace(config, pooling=pooling, margin=MARGIN, shared=shared)
    empty = bool(model.empty_windows) and settings.shrink_windows and settings.departs
    return replace(config, pooling=pooling, empty_windows=empty)
