"""What the training loop is asked to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh

from catvec_jax import core
from catvec_jax.training.control import Control
from catvec_jax.training.feeds import Feed


class Shape(NamedTuple):
    """All that decides the shapes of a member's state."""

    config: core.Config
    sizes: core.Sizes
    optimizer: optax.GradientTransformation
    frozen: tuple[str, ...] = ()
    zeroed: tuple[str, ...] = ()
    """Tables that start at zero, whatever `core.init` gives them."""

    def initial(self, key: jax.Array) -> core.State:
        params = core.init(key, self.config, self.sizes)
        params |= {name: jax.numpy.zeros_like(params[name]) for name in self.zeroed}
        return core.init_state(params, self.optimizer, self.frozen)


@dataclass(frozen=True)
class Job:
    """One member's training."""

    member: str
    shape: Shape
    feed: Feed
    noise: core.Noise
    epochs: int
    seed: int
    cooldown: int | None = None
    """The last epochs, over which the rate falls linearly to zero. `None` for all of them."""
    start: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The first rows of some tables. The rest start as `core.init` has them."""
    accumulators: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Likewise for the state of `row-adagrad`."""
    frozen_rows: Mapping[str, int] = field(default_factory=dict)
    validate: Callable[[Callable[[str], np.ndarray]], float] | None = None
    """From the tables to a loss on held-out rows. With it, training may stop early."""


@dataclass(frozen=True)
class Stage:
    """One pass of training all the members, such as a fold."""

    name: str
    identity: str
    """Stands for the data and the settings, so that no other run's checkpoint is resumed."""
    control: Control
    mesh: Mesh | None


@lru_cache(maxsize=64)
def named_optimizer(name: str, rate: float) -> optax.GradientTransformation:
    """The same object for the same arguments, so that compiled steps are used again."""
    return core.OPTIMIZERS[name](rate)


@lru_cache(maxsize=64)
def state_shapes(shape: Shape) -> core.State:
    return jax.eval_shape(lambda: shape.initial(jax.random.key(0)))
