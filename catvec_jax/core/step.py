"""The one step behind every model: read rows, take their gradient, update them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from catvec_jax.core.config import Config, forward
from catvec_jax.core.dealing import Deal
from catvec_jax.core.loops import repeat
from catvec_jax.core.reader import gradients, read
from catvec_jax.core.sampling import Noise, sample, with_trees
from catvec_jax.core.sparse import Gradient, gather
from catvec_jax.core.types import PAD, Batch, Chunk, Params, Take
from catvec_jax.core.updates import TableState, init_table, update_rows, update_whole

type Optimizers = optax.GradientTransformation | Mapping[str, optax.GradientTransformation]
"""One optimiser for all the tables, or one for each by its name."""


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
    return _evaluate(partial(read, params), batch, config).loss


def init_state(params: Params, optimizer: Optimizers, frozen: tuple[str, ...] = ()) -> State:
    """The state before the first step, in which every table but the `frozen` ones learns."""
    rules = _by_table(optimizer, params, [name for name in params if name not in frozen])
    states = {name: init_table(rule, params[name]) for name, rule in rules.items()}
    return State(dict(params), states, jnp.zeros((), jnp.int32))


def make_step(
    config: Config,
    optimizer: Optimizers,
    frozen_rows: Mapping[str, int | Int[ArrayLike, ""] | Bool[ArrayLike, " _rows"]] | None = None,
    deal: Deal = Deal(),  # noqa: B008 - it is frozen
) -> Step:
    """Build `step(state, batch, scale=1.0) -> (state, info)`, where `scale` multiplies the rate.

    Its cost follows the batch, not the tables. `frozen_rows` holds some of a table's rows still:
    the first so many, or those that a mask marks. With a `deal`, it runs inside `jax.shard_map`,
    and is the step of one device on all the devices' batches together.
    """

    def moving(name: str, gradient: Gradient) -> Gradient:
        """Without the rows that are frozen, or on another device."""
        still, ids = (frozen_rows or {}).get(name, 0), gradient.entries.ids
        ids = jnp.where(gather(still, ids) if jnp.ndim(still) else ids < still, PAD, ids)
        return gradient._replace(entries=gradient.entries._replace(ids=deal.of(name).local(ids)))

    def step(state: State, batch: Batch, scale: Any = 1.0) -> tuple[State, Info]:
        def evaluate(take: Take) -> tuple[Float[Array, ""], Info]:
            info = _evaluate(take, batch, config)
            return info.loss, info

        grads, info = gradients(evaluate, state.params, deal)
        params, states = dict(state.params), dict(state.optimizer)
        by_table = {name: [grad for table, grad in grads if table == name] for name in states}
        scale = _after(scale, (by_table, info))
        for name, rule in _by_table(optimizer, params, states).items():
            own = by_table[name]
            if own and not isinstance(own[0], Gradient):
                total, still = reduce(jnp.add, own), (frozen_rows or {}).get(name, 0)
                after = update_whole(rule, params[name], states[name], total, scale, still)
            else:
                own = [moving(name, grad) for grad in own]
                after = update_rows(rule, params[name], states[name], own, scale)
            params[name], states[name] = after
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
        no_trees = noise._replace(tree=None, ancestors=None)  # or vmap would copy them
        return sample(jax.random.fold_in(key, number), chunk, no_trees, config)

    # All the steps' choices are drawn before the loop. Inside it they would be many small
    # independent tasks, for which XLA moves the step between cores and so loses the cache.
    batches = jax.vmap(draw)(numbers, jax.tree.map(jnp.asarray, chunks))

    def advance(index: Array, carry: tuple[State, Info]) -> tuple[State, Info]:
        state, total = carry
        batch = with_trees(jax.tree.map(lambda stacked: stacked[index], batches), noise)
        state, info = step(state, batch, scales[index])
        return state, jax.tree.map(jnp.add, total, info)

    start = state, Info(jnp.zeros(()), jnp.zeros(()))
    return repeat(advance, jnp.cumprod(scales != 0).sum(), len(scales), start)


def _after(scale: Any, results: Any) -> Float[Array, ""]:
    """`scale`, made to wait for some results.

    Every read of a table must come before its update, or XLA updates a copy of the table.
    """
    arrays = [array for array in jax.tree.leaves(results) if array.size and array.dtype.kind == "f"]
    return jnp.where(jnp.isnan(sum(array.ravel()[0] for array in arrays)), jnp.nan, scale)


def _evaluate(take: Take, batch: Batch, config: Config) -> Info:
    task = forward(take, batch, config)
    return Info(config.output_layer(take, task, batch, config), task.weights.sum())


def _by_table(
    optimizer: Optimizers, params: Params, learning: Iterable[str]
) -> dict[str, optax.GradientTransformation]:
    if not isinstance(optimizer, Mapping):
        return dict.fromkeys(learning, optimizer)
    if unknown := [name for name in optimizer if name not in params]:
        raise ValueError(
            f"There is an optimiser for {unknown[0]!r}, but the tables are: {', '.join(params)}."
        )
    if missing := [name for name in learning if name not in optimizer]:
        raise ValueError(f"The table {missing[0]!r} has no optimiser. Give it one, or freeze it.")
    return {name: optimizer[name] for name in learning}
