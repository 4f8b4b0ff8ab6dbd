"""What is refused before training: members that could not place a new text, or not rightly."""

from typing import Any

import jax
import numpy as np
import optax

from catvec_jax import core
from catvec_jax.core.tracing import Probe, trace_model, trace_output
from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.members.design import row_kinds
from catvec_jax.members.pooling import require_vector_for_each_text
from catvec_jax.settings import Custom, Settings
from catvec_jax.training.configs import classifies, learns_codes, member_configs
from catvec_jax.training.stage import Stage
from catvec_jax.training.vector_plan import has_closed_form


def check_members(settings: Settings) -> None:
    """Raises a `CatvecError` for the first member or optimiser that cannot be used."""
    for recipe in settings.recipes:
        if isinstance(recipe, Custom) and callable(recipe.model):
            _check_task(recipe, settings)
    learning: dict[str, None] = {}
    for recipe, config in zip(settings.recipes, member_configs(settings), strict=True):
        if config is None:
            continue
        if callable(config.output):
            _check_loss(recipe.name, config)
        _check_tables(recipe.name, config, settings)
        fixed = classifies(config) and not learns_codes(config)
        learning |= {name: None for name in row_kinds(config) if name != "output" or not fixed}
    for name, rule in settings.optimizer.items() if isinstance(settings.optimizer, dict) else ():
        if name not in learning:
            raise not_one_of("learning table in `optimizer`", name, learning)
        if not isinstance(rule, str | optax.GradientTransformation):
            raise CatvecError(
                f"The optimizer of {name!r} is {rule!r}. Give a name, or an optax transformation "
                "such as optax.adam(1e-3)."
            )


def check_weights(stage: Stage) -> None:
    """Refuse rows of unequal weight if a user's function would ignore it."""
    settings = stage.settings
    for recipe, config in zip(settings.recipes, member_configs(settings), strict=True):
        if config is None or not callable(config.model) or not np.ptp(stage.importance()):
            continue
        model = trace_model(config.architecture, config, Probe())
        loss = trace_output(config.output_layer, config.architecture, config, Probe())
        if "importance" not in model.sources(slice(None)) | loss.sources(slice(None)):
            raise CatvecError(
                f"{recipe.name} never reads batch.importance, so `weights` and `balance` would do "
                "nothing. Multiply the task's weights by it, or leave them out."
            )


def _check_task(recipe: Custom, settings: Settings) -> None:
    """Arrays of other shapes might broadcast in the loss, and train something else."""
    pooling: Any = settings.pooling or "sum"
    config = core.Config(recipe.model, dim=settings.dim, pooling=pooling, window=settings.window)
    task = trace_model(config.architecture, config, Probe()).result
    if isinstance(task, core.Task):
        hidden, targets, weights = (list(getattr(array, "shape", ())) for array in task)
        ranks = (len(hidden), len(targets)) == (3, 2)
        if ranks and weights == [*hidden[:2], targets[1]] and hidden[0] == targets[0]:
            return
    raise CatvecError(
        f"The model of {recipe.name} returns {_shapes(task)}. Return a core.Task with the shapes "
        "hidden (groups, vectors, width), targets (groups, targets) and weights (groups, vectors, "
        "targets)."
    )


def _check_loss(name: str, config: core.Config) -> None:
    trace = trace_output(config.output_layer, config.architecture, config, Probe())
    if getattr(trace.result, "shape", None) != ():
        raise CatvecError(
            f"The loss of {name} returns {_shapes(trace.result)}. Return one number, the sum over "
            "the targets."
        )
    if classifies(config) and "output" not in trace.reads:
        raise CatvecError(
            f"The loss of {name} never takes `output`, by whose rows a classifier predicts. To "
            "learn those rows, declare core.Table('output', 'categories')."
        )


def _check_tables(name: str, config: core.Config, settings: Settings) -> None:
    model, kinds = config.architecture, row_kinds(config)
    if classifies(config):
        if config.needs_tree or model.own:
            raise CatvecError(
                f"{name} predicts categories, so its model cannot read their rows or an "
                "entity's, and its loss cannot use the Huffman tree. Read `word`, score `output`."
            )
        if callable(config.model):
            require_vector_for_each_text(config)
        return
    if not model.own and "word" not in (model.inputs or ()):
        raise CatvecError(
            f"{name} reads neither `word` nor a table by entity, category or node, so "
            "it could give a new text no vector. Read one of those."
        )
    if "offsets" in kinds:
        raise CatvecError(f"{name} declares 'offsets', a name that models keep. Choose another.")
    shared = [table for table in model.own or () if kinds[table] == "fixed"]
    if shared and not has_closed_form(config, settings):
        raise CatvecError(
            f"{name} reads {shared[0]!r} by entity, category or node, so a new text needs a row "
            "of its own there. Declare its rows as 'entities', 'categories' or 'nodes'."
        )


def _shapes(result: Any) -> Any:
    return jax.tree.map(lambda array: f"shape {array.shape}", result)
