"""A member's tables and optimiser state: making them on the device, and taking them off it."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Float, Float16, Int

from catvec_jax import core
from catvec_jax.core.step import Optimizers
from catvec_jax.errors import DivergedError
from catvec_jax.members.design import Design, row_kinds
from catvec_jax.settings import Settings
from catvec_jax.text.threads import in_threads
from catvec_jax.training import devices, layout
from catvec_jax.training.encoding import Encoded
from catvec_jax.training.stage import Stage

DENSE_SHARE = 0.03
"""Every step moves all of a dense parameter, so it gets this share of the tables' default rate."""


class Rows(NamedTuple):
    """Values for a table's rows with these `ids`, or else for its first rows."""

    values: np.ndarray
    ids: Int[np.ndarray, " rows"] | None = None


class _ByTable(dict[str, optax.GradientTransformation]):
    """Hashable, so that compiled steps are used again."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.items()))


def choose_optimizer(
    settings: Settings, rates: Mapping[str, float], config: core.Config
) -> Optimizers:
    """For each table, the user's own, or the named one at the given rate or else its default."""

    def choose(table: str, kind: str) -> optax.GradientTransformation:
        choice = settings.optimizer
        choice = choice.get(table, Settings.optimizer) if isinstance(choice, dict) else choice
        if not isinstance(choice, str):
            return choice
        share = DENSE_SHARE if kind == "dense" else 1
        return _named(choice, (settings.rate or rates[choice]) * share)

    return _ByTable({table: choose(table, kind) for table, kind in row_kinds(config).items()})


@lru_cache(maxsize=64)
def state_shapes(config: core.Config, sizes: core.Sizes, optimizer: Any) -> core.State:
    return jax.eval_shape(
        lambda: _initial(config, sizes, optimizer, (), (), None, jax.random.key(0))
    )


def start_state(
    config: core.Config,
    sizes: core.Sizes,
    optimizer: Optimizers,
    stage: Stage,
    rows: Mapping[str, Rows],
    sums: Mapping[str, np.ndarray] | None = None,
    frozen: tuple[str, ...] = (),
) -> core.State:
    """Tables that have the given `rows`, and are otherwise as `core.init` has them.

    `sums` are the first sums of `row-adagrad`. The `frozen` tables do not learn.
    """
    devices.release_memory()
    # With windows, an entity moves so little that a random start would stay as noise in it.
    entity, model = core.parameters(config).get("entity"), config.architecture
    from_zero = stage.settings.departs and model.windows and entity and not entity.init
    zeroed = ("entity",) if from_zero else ()
    initialise = _initialiser(config, sizes, optimizer, frozen, zeroed, stage.mesh)
    state = initialise(jax.random.key(stage.settings.seed))
    for name, (values, ids) in rows.items():
        state.params[name] = layout.overwrite(state.params[name], values, ids)
    for name, values in (sums or {}).items():
        if name in state.optimizer and row_sums(table := state.optimizer[name]) is not None:
            inner = jax.tree.map(partial(layout.overwrite, rows=values), table.inner)
            state.optimizer[name] = table._replace(inner=inner)
    return state


def row_sums(table: Any) -> Any:
    """A table's sums under `row-adagrad`, or `None` under another optimiser."""
    leaves = jax.tree.leaves(table.inner)
    return leaves[0] if len(leaves) == 1 and leaves[0].ndim == 1 else None


def host_tables(state: core.State) -> dict[str, np.ndarray]:
    return {name: layout.to_host(state.params[name]) for name in sorted(state.params)}


def stored_tables(
    member: str, tables: Mapping[str, np.ndarray], design: Design, data: Encoded
) -> dict[str, np.ndarray]:
    """What a model keeps: no spare rows, and half precision in all but the dense parameters."""
    used = {
        "words": len(data.features if data.featured else data.vocabulary),
        "entities": len(data.entities),
        "categories": len(data.stage.categories),
        "nodes": len(data.nodes),
    }
    kept = {}
    for name, table in tables.items():
        if (kind := design.rows[name]) != "dense":
            kept[name] = to_float16(member, table[: used.get(kind)])
        elif np.isfinite(table).all():
            kept[name] = np.array(table, np.float32)
        else:
            raise diverged(member, f"its parameter {name!r} overflowed")
    return kept


def to_float16(
    member: str,
    table: Float[np.ndarray, "rows dim"],
    addend: Callable[[slice], Float[np.ndarray, "_some dim"]] | None = None,
    count: int | None = None,
) -> Float16[np.ndarray, "_rows dim"]:
    """A table or its first `count` rows, plus any addend's rows, in half precision."""
    count = len(table) if count is None else min(count, len(table))
    result = np.empty((count, *table.shape[1:]), np.float16)

    def convert(start: int) -> None:
        rows = slice(start, min(start + 8192, count))
        values = table[rows] + addend(rows) if addend else table[rows]
        if not max(values.max(), -values.min()) < 6e4:
            raise diverged(member, "its tables overflowed")
        result[rows] = values

    list(in_threads(convert, range(0, count, 8192)))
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
    zeroed: tuple[str, ...],
    mesh: Mesh | None,
    key: jax.Array,
) -> core.State:
    params = core.init(key, config, sizes)
    params |= {name: jax.numpy.zeros_like(params[name]) for name in zeroed}
    return layout.spread(
        core.init_state(params, optimizer, frozen), config, layout.mesh_for(mesh, optimizer)
    )
