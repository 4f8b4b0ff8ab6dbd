"""What the model's record, the data and the device decide about a model that predicts words."""

from dataclasses import replace

import numpy as np

from catvec_jax import core
from catvec_jax.core.batching import step_size
from catvec_jax.members.design import behaves_as, builtin_names, row_kinds
from catvec_jax.settings import Settings
from catvec_jax.training import devices, lanes
from catvec_jax.training.stage import Stage

RATES = {
    "bag": {"row-adagrad": 2.0, "adagrad": 0.08, "adam": 0.015, "sgd": 0.05},
    "bag, entity": {"row-adagrad": 2.0, "adagrad": 0.08, "adam": 0.015, "sgd": 0.1},
    "windows": {"row-adagrad": 1.5, "adagrad": 0.15, "adam": 0.015, "sgd": 0.07},
    "windows, entity": {"row-adagrad": 3.0, "adagrad": 0.15, "adam": 0.015, "sgd": 0.07},
    "windows, tree": {"row-adagrad": 1.5, "adagrad": 0.1, "adam": 0.015, "sgd": 0.15},
}
"""A step of `row-adagrad` is never longer than its rate, however many words it covers. So a low
rate leaves a row that is seldom visited near its start."""
MESH_SLOTS, ACCELERATOR_SLOTS = 2**13, 2**17
LANE_TOKENS, LANE_BYTES = 500_000, 1_250_000_000
"""A second lane needs an epoch of this many words to repay it, and may take this much memory."""


def uses_sgd(settings: Settings) -> bool:
    """Whether any table has `sgd`, whose default rate holds only for small steps."""
    choice = settings.optimizer
    return "sgd" in (choice.values() if isinstance(choice, dict) else [choice])


def rates(config: core.Config, epochs: int) -> dict[str, float]:
    """Each optimiser's default. Without windows, a long run fits noise at a short run's rate."""
    family = "windows" if config.architecture.windows else "bag"
    kind = "tree" if config.needs_tree else "entity" if entity_only(config) else ""
    found = RATES.get(f"{family}, {kind}", RATES[family])
    if config.architecture.windows:
        return found
    share = float(np.clip((5 / epochs) ** 0.5, 0.35, 1))
    return found | {"row-adagrad": found["row-adagrad"] * share}


def batch_size(config: core.Config, stage: Stage, tokens: int) -> int:
    """A device's slots a step: what fits a core's cache or fills an accelerator, in many steps.

    Plain SGD adds up the gradients of a repeated word unscaled, so it needs small steps.
    """
    most = 512 if config.needs_tree else 1024 if config.architecture.windows else 1600
    if uses_sgd(stage.settings):
        most = 128
    elif stage.mesh or not devices.on_cpu():  # larger steps also wait less often for each other
        each = (MESH_SLOTS if devices.on_cpu() else ACCELERATOR_SLOTS) * stage.devices
        most = max(most, min(each, 2 ** int(np.log2(tokens)) // 64))
    return stage.share_of(stage.settings.batch_size or step_size(tokens, 64, most)) or 1


def useful_devices(tokens: int) -> int:
    """As many accelerators as 64 steps an epoch can fill. On a CPU, lanes are faster."""
    return 1 if devices.on_cpu() else max(tokens // (64 * ACCELERATOR_SLOTS), 1)


def widest_strip(config: core.Config, stage: Stage) -> int:
    """An entity row takes one step for each of its strips, so narrow strips give it more steps."""
    if uses_sgd(stage.settings):
        return 8
    if not entity_only(config) or config.needs_tree:
        return 64
    return 24 if config.architecture.windows else 8 if _has_long_texts(stage) else 16


def epochs(stage: Stage, tokens: int) -> int:
    """A budget of words."""
    budget, least, most = (6e6, 1, 12) if stage.beside_classifier else (40e6, 5, 50)
    return int(np.clip(round(budget / tokens), least, most))


def lane_count(config: core.Config, stage: Stage, shapes: core.State, tokens: int) -> int:
    """Two, for a member that has the CPU to itself. Cores are not counted, so that the same
    command gives the same model on any CPU."""
    settings = stage.settings
    alone = devices.has_cores(stage.mesh) and len(settings.recipes) == 1
    standard = shapes.params.keys() <= {"entity", "category", "word", "output"}
    mergeable = settings.optimizer == "row-adagrad" and standard
    worthwhile = tokens >= LANE_TOKENS and lanes.extra_bytes(shapes) <= LANE_BYTES
    return 2 if alone and mergeable and worthwhile else 1


def with_sampling(config: core.Config, stage: Stage, slots: int) -> core.Config:
    """With the negatives and the dense tree nodes that suit steps of so many slots."""
    model, long = config.architecture, _has_long_texts(stage)
    # Each run of `span` slots shares `draws` negatives.
    if uses_sgd(stage.settings):
        span, draws = 32, 16
    elif not model.windows and long and not stage.beside_classifier:
        # A long text's merged words give each draw more weight, and share the cost of more draws.
        span, draws = 400 if entity_only(config) else 1600, 128
    elif not model.windows:
        span, draws = 400, 32
    elif entity_only(config):
        span, draws = 256, 32
    else:  # a category's row averages the noise of all its texts, so it needs fewer draws
        span, draws = (128, 8) if model.own else (256, 16)
    return replace(
        config,
        shared=(max(slots // span, 1), draws) if stage.settings.shared_negatives else None,
        dense_nodes=_dense_nodes(config, stage),
    )


def _dense_nodes(config: core.Config, stage: Stage) -> int:
    """A dense top pays where many words share a hidden vector. On a mesh it also spares the
    devices that hold the nodes by the root, which every path crosses."""
    if config.architecture.windows:
        return 16 if stage.mesh or not devices.on_cpu() else 0
    return 256 if _has_long_texts(stage) else 32


def has_closed_form(config: core.Config, settings: Settings) -> bool:
    """Whether a text's own rows alone predict its words, by one of the thesis's two losses."""
    model, kinds = config.architecture, row_kinds(config)
    reads_words = any(kinds[name] == "words" for name in model.inputs or ())
    if model.windows or reads_words or not settings.departs:
        return False
    loss = "hs" if config.needs_tree else "neg"
    named = builtin_names(config)[1]
    return named == loss if named else behaves_as(config, config.model, loss)


def _has_long_texts(stage: Stage) -> bool:
    return bool(stage.corpus.lengths.mean() > 50)


def entity_only(config: core.Config) -> bool:
    """Whether a text's vector is one row, which only the text's own words train.

    Under negative sampling that row is the slowest to learn, and the noise of shared negatives
    stays in it.
    """
    kinds = row_kinds(config)
    return [kinds[name] for name in config.architecture.own or ()] == ["entities"]
