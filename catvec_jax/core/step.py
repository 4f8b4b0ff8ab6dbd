"""The one step behind every model: gather rows, take their gradient, update them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from catvec_jax.core.losses import OUTPUTS
from catvec_jax.core.models import forward
from catvec_jax.core.optimizers import TableState, gather, init_table, update_rows
from catvec_jax.core.sampling import Noise, sample
from catvec_jax.core.types import PAD, Batch, Chunk, Config, Params, Take, resolve


class State(NamedTuple):
    """All that training changes. A table with no optimiser state is frozen."""

    params: Params
    optimizer: dict[str, TableState]
    step: Int[Array, ""]


class Info(NamedTuple):
    """The summed loss of a step, and the summed weight of the targets behind it."""

    loss: Float[Array, ""]
    weight: Float[Array, ""]


Step = Callable[..., tuple[State, Info]]


def loss(params: Params, batch: Batch, config: Config) -> Float[Array, ""]:
    """The batch's loss, summed over its targets."""
    return _evaluate(lambda table, ids: gather(params[table], ids), batch, config).loss


def init_state(
    params: Params, optimizer: optax.GradientTransformation, frozen: tuple[str, ...] = ()
) -> State:
    """The state before the first step, in which every table but the `frozen` ones learns."""
    states = {name: init_table(optimizer, params[name]) for name in params if name not in frozen}
    return State(params, states, jnp.zeros((), jnp.int32))


def make_step(
    config: Config,
    optimizer: optax.GradientTransformation,
    frozen_rows: Mapping[str, int | Int[ArrayLike, ""]] | None = None,
) -> Step:
    """Build `step(state, batch, scale=1.0) -> (state, info)`, where `scale` multiplies the rate.

    Its cost follows the batch, not the tables. `frozen_rows` holds a table's first rows still.
    """

    def step(state: State, batch: Batch, scale: Any = 1.0) -> tuple[State, Info]:
        # A first run notes which rows the model and its loss take; the compiler drops the rest
        # of that run. The second is differentiated with respect to those rows.
        lookups, rows = [], []

        def note(table: str, ids: Array) -> Array:
            lookups.append((table, ids.ravel()))
            rows.append(gather(state.params[table], ids))
            return rows[-1]

        def replay(rows: list[Array]) -> tuple[Float[Array, ""], Info]:
            queue = iter(rows)
            info = _evaluate(lambda *_: next(queue), batch, config)
            return info.loss, info

        _evaluate(note, batch, config)
        grads, info = jax.grad(replay, has_aux=True)(rows)
        params, states = dict(state.params), {}
        for name, table_state in state.optimizer.items():
            first = (frozen_rows or {}).get(name, 0)
            own = [
                (jnp.where(ids < first, PAD, ids), grad.reshape(len(ids), grad.shape[-1]))
                for (table, ids), grad in zip(lookups, grads, strict=True)
                if table == name
            ]
            params[name], states[name] = update_rows(
                optimizer, params[name], table_state, own, scale
            )
        return State(params, states, state.step + 1), info

    return step


def run(
    step: Step,
    state: State,
    key: PRNGKeyArray,
    chunks: Chunk,
    scales: Float[ArrayLike, " steps"],
    noise: Noise,
    config: Config,
) -> tuple[State, Info]:
    """Take a step for each of the stacked chunks, up to the first whose scale is 0.

    A step's draws depend on `key` and `state.step` alone, so stopping and going on changes
    nothing. Under `jit`, donate the state: the tables are then updated in place.
    """
    scales = jnp.asarray(scales)
    numbers = state.step + jnp.arange(len(scales), dtype=jnp.int32)

    def draw(number: Array, chunk: Chunk) -> Batch:
        return sample(jax.random.fold_in(key, number), chunk, noise._replace(tree=None), config)

    # Drawn within the loop, the choices leave XLA so many small independent tasks that it
    # passes the step from core to core, and each pass empties the cache.
    batches = jax.vmap(draw)(numbers, jax.tree.map(jnp.asarray, chunks))

    def advance(index: Array, carry: tuple[State, Info]) -> tuple[State, Info]:
        state, total = carry
        batch = jax.tree.map(lambda stacked: stacked[index], batches)._replace(tree=noise.tree)
        state, info = step(state, batch, scales[index])
        return state, jax.tree.map(jnp.add, total, info)

    steps = jnp.cumprod(scales != 0).sum()
    return jax.lax.fori_loop(0, steps, advance, (state, Info(jnp.zeros(()), jnp.zeros(()))))


def _evaluate(take: Take, batch: Batch, config: Config) -> Info:
    task = forward(take, batch, config)
    output = resolve("output", config.output, OUTPUTS)
    return Info(output(take, task, batch, config), task.weights.sum())
