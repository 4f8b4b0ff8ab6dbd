"""A member's tables and optimiser state: making them on the device, and taking them off it."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Float, Float16

from catvec_jax import core
from catvec_jax.errors import DivergedError
from catvec_jax.settings import Settings
from catvec_jax.training import devices


def choose_optimizer(
    settings: Settings, rates: Mapping[str, float]
) -> optax.GradientTransformation:
    """The user's own, or the named one at the rate that was asked for or else at its default."""
    name = settings.optimizer
    return _named(name, settings.rate or rates[name]) if isinstance(name, str) else name


@lru_cache(maxsize=64)
def state_shapes(config: core.Config, sizes: core.Sizes, optimizer: Any) -> core.State:
    return jax.eval_shape(lambda: _initial(config, sizes, optimizer, (), None, jax.random.key(0)))


def start_state(
    config: core.Config,
    sizes: core.Sizes,
    optimizer: optax.GradientTransformation,
    seed: int,
    mesh: Mesh | None,
    rows: Mapping[str, np.ndarray],
    sums: Mapping[str, np.ndarray] | None = None,
    frozen: tuple[str, ...] = (),
) -> core.State:
    """Tables that begin with the given `rows`, and go on as `core.init` has them.

    `sums` are likewise the first sums of `row-adagrad`. The `frozen` tables do not learn.
    """
    devices.release_memory()
    state = _initialiser(config, sizes, optimizer, frozen, mesh)(jax.random.key(seed))
    for name, values in rows.items():
        state.params[name] = devices.overwrite(state.params[name], values)
    for name, values in (sums or {}).items():
        if row_sums(table := state.optimizer[name]) is not None:
            inner = jax.tree.map(partial(devices.overwrite, rows=values), table.inner)
            state.optimizer[name] = table._replace(inner=inner)
    return state


def row_sums(table: Any) -> Any:
    """A table's sums under `row-adagrad`, or `None` under another optimiser."""
    leaves = jax.tree.leaves(table.inner)
    return leaves[0] if len(leaves) == 1 and leaves[0].ndim == 1 else None


def host_tables(state: core.State) -> dict[str, np.ndarray]:
    return {name: devices.to_host(state.params[name]) for name in sorted(state.params)}


def to_float16(
    member: str,
    table: Float[np.ndarray, "rows dim"],
    addend: Callable[[slice], Float[np.ndarray, "_some dim"]] | None = None,
) -> Float16[np.ndarray, "rows dim"]:
    """A table, plus any addend's rows, in the half precision that a model keeps."""
    result = np.empty(table.shape, np.float16)
    for start in range(0, len(table), 8192):
        rows = slice(start, min(start + 8192, len(table)))
        values = table[rows] + addend(rows) if addend else table[rows]
        if not max(values.max(), -values.min()) < 6e4:
            raise diverged(member, "its tables overflowed")
        result[rows] = values
    return result


def diverged(member: str, sign: str) -> DivergedError:
    return DivergedError(
        f"Training {member} diverged: {sign}. Nothing was saved. Lower --rate or --batch-size, "
        "or use --optimizer row-adagrad."
    )


@lru_cache(maxsize=64)
def _named(name: str, rate: float) -> optax.GradientTransformation:
    """The same object for the same arguments, so that compiled steps are used again."""
    return core.OPTIMIZERS[name](rate)


@lru_cache(maxsize=64)
def _initialiser(*arguments: Any) -> Callable[[jax.Array], core.State]:
    return jax.jit(partial(_initial, *arguments))


def _initial(
    config: core.Config,
    sizes: core.Sizes,
    optimizer: Any,
    frozen: tuple[str, ...],
    mesh: Mesh | None,
    key: jax.Array,
) -> core.State:
    params = core.init(key, config, sizes)
    if config.model in ("cv-dm", "ev-dm"):
        # DM moves an entity so little that a random start would stay as noise in its vector.
        params["entity"] = jax.numpy.zeros_like(params["entity"])
    return devices.spread(core.init_state(params, optimizer, frozen), mesh)
