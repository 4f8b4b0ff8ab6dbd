"""The two ends of a user's own training loop: from text to ids, and from tables to a model."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.inference.calibration import Calibration
from catvec_jax.inference.ranking import Rule
from catvec_jax.inference.trained import Trained
from catvec_jax.members.design import builtin_names
from catvec_jax.settings import Custom
from catvec_jax.training import vector_plan
from catvec_jax.training.checks import check_members
from catvec_jax.training.classifier import classifier_member
from catvec_jax.training.classifier_plan import PLAIN_EPOCHS
from catvec_jax.training.control import Control
from catvec_jax.training.encoding import Encoded, encode_features, encode_words
from catvec_jax.training.start import prepare, summarised
from catvec_jax.training.tables import Tables, matched, named
from catvec_jax.training.vector_member import vector_members

ELSEWHERE = {
    **dict.fromkeys(
        ("model", "dim", "pooling", "window", "shrink_windows", "negatives", "shared_negatives"),
        "Your core.Config decides that.",
    ),
    **dict.fromkeys(
        ("tables", "word_vectors", "freeze_words"), "Your loop makes its own first state."
    ),
}
"""The options of `train` that would do nothing in `encode`."""


def encode(data: Any, options: dict[str, Any], features: bool) -> Encoded:
    """See `catvec_jax.encode`."""
    for name in options:
        if name in ELSEWHERE:
            raise CatvecError(f"encode does not take `{name}`. {ELSEWHERE[name]}")
    stage = prepare(data, options | {"model": "classifier" if features else "ev-dbow"}, Control())
    encoded = encode_features(stage, None) if features else encode_words(stage, None)
    return replace(encoded, shards=list(encoded.shards))


def from_tables(
    given: Mapping[str, Any], data: Encoded, config: core.Config, name: str | None
) -> Trained:
    """See `Model.from_tables`."""
    for value, kind, wanted in (
        (given, Mapping, "a dict such as state.params"),
        (data, Encoded, "the result of encode"),
        (config, core.Config, "a core.Config"),
    ):
        if not isinstance(value, kind):
            raise CatvecError(
                f"from_tables(tables, data, config) needs {wanted}, not a {type(value).__name__}."
            )
    began, (model, output) = time.perf_counter(), builtin_names(config)
    if data.featured != (config.architecture.predicts == "categories"):
        raise CatvecError(
            f"The model predicts {config.architecture.predicts}. "
            f"Use encode(..., features={not data.featured})."
        )
    if name is None and model and output:
        name = model if data.featured else f"{model}-{output}"
    recipe = Custom(name or "custom", config.model, config.output)
    fields: Any = {one: getattr(config, one) for one in ("dim", "pooling", "window", "negatives")}
    fields |= {"shrink_windows": config.shrink, "shared_negatives": config.shared is not None}
    settings = replace(data.stage.settings, model=recipe, **fields)
    empty = replace(data.stage.model, options=settings.saved())
    stage = replace(data.stage, settings=settings, model=empty, encodings=(False,))
    check_members(settings)
    data = replace(
        data,
        stage=stage,
        tree=data.tree if config.needs_tree else None,
        nodes=[] if model and output else data.nodes,
    )
    tables = _complete(named(given, data, config), data, config)
    if data.featured:
        member: Any = classifier_member(recipe.name, tables, data, config, PLAIN_EPOCHS)
    else:
        epochs = vector_plan.epochs(stage, int(data.counts.sum()))
        (member,) = vector_members(recipe.name, tables, data, config, epochs)
    trained = replace(
        empty,
        members=[member],
        items=stage.items,
        categories=stage.categories,
        history=[[]],
        rule=Rule.options(data.featured, settings.neighbours)[0],
        calibration=Calibration.modest("it was made from tables, with no rows to calibrate on"),
    )
    return summarised(trained, stage.corpus, began)


def _complete(tables: Tables, data: Encoded, config: core.Config) -> dict[str, np.ndarray]:
    rows, shapes = matched(tables, data, config), core.table_shapes(config, data.sizes)
    for name, shape in shapes.items():
        if name not in rows:
            raise CatvecError(f"The table {name!r} is missing. Give all of: {', '.join(shapes)}.")
        if rows[name].values.shape != shape:
            raise CatvecError(
                f"The table {name!r} has {len(rows[name].values):,} of the {shape[0]:,} rows that "
                "this data needs. Give the data that it was trained on, or go on from it with "
                "train(..., tables=...)."
            )
    return {name: part.values for name, part in rows.items()}
