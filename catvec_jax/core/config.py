"""The settings of a step, and the records that they stand for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import chex

from catvec_jax.core.losses import OUTPUTS
from catvec_jax.core.models import MODELS
from catvec_jax.core.records import Architecture, Output
from catvec_jax.core.tracing import describe_model, describe_output
from catvec_jax.core.types import BaseConfig, Batch, Take, Task


@dataclass(frozen=True)
class Config(BaseConfig):
    """The static settings of a step. It is hashable: pass it to `jit` as a static argument."""

    @property
    def architecture(self) -> Architecture:
        """The model's record, with every field filled in."""
        model = _record("model", self.model, MODELS, Architecture)
        return describe_model(model, self.for_tracing())

    @property
    def output_layer(self) -> Output:
        """The output layer's record, with every field filled in."""
        layer = _record("output", self.output, OUTPUTS, Output)
        return describe_output(layer, self.architecture, self.for_tracing())

    @property
    def needs_tree(self) -> bool:
        """Whether the loss reads the Huffman tree."""
        return "tree" in (self.output_layer.needs or ())

    def for_tracing(self) -> "Config":
        """A key for caches. No fact depends on `margin`, which under `vmap` may be a tracer."""
        return replace(self, margin=0.0)


def forward(take: Take, batch: Batch, config: Config) -> Task:
    """Run the configured model."""
    chex.assert_rank([batch.words, batch.entity, batch.categories], [2, 1, 2])
    chex.assert_equal_shape([batch.words, batch.weights, batch.reach])
    chex.assert_equal_shape_prefix([batch.categories, batch.importance], 1)
    model = config.architecture
    if model.ancestors and batch.ancestors is None:
        raise ValueError(
            "The model reads batch.ancestors, which is None. Give make_noise(..., ancestors=...)."
        )
    return model(take, batch, config)


def _record(field: str, choice: str | Callable, known: Mapping[str, Any], kind: type) -> Any:
    if callable(choice):
        return choice if isinstance(choice, kind) else kind(choice)
    if choice not in known:
        raise ValueError(f"Config.{field} is {choice!r}. Give a function or: {', '.join(known)}.")
    return known[choice]
