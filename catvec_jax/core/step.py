"""The one step behind every model: gather rows, take their gradient, update them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from catvec_jax.core.config import Config, forward
from catvec_jax.core.loops import repeat, when
from catvec_jax.core.optimizers import TableState, gather, init_table, update_rows, update_whole
from catvec_jax.core.sampling import Noise, sample, with_trees
from catvec_jax.core.tracing import undeclared
from catvec_jax.core.types import PAD, Batch, Chunk, Params, Take

Optimizers: TypeAlias = optax.GradientTransformation | Mapping[str, optax.GradientTransformation]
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


def read(params: Params, name: str, ids: Any = None) -> Array:
    """`take` on plain arrays: some rows of a table, or all of a dense parameter."""
    if name not in params:
        raise undeclared(name, params)
    return jnp.asarray(params[name]) if ids is None else gather(params[name], jnp.asarray(ids))


def init_state(params: Params, optimizer: Optimizers, frozen: tuple[str, ...] = ()) -> State:
    """The state before the first step, in which every table but the `frozen` ones learns."""
    rules = _by_table(optimizer, params, [name for name in params if name not in frozen])
    states = {name: init_table(rule, params[name]) for name, rule in rules.items()}
    return State(dict(params), states, jnp.zeros((), jnp.int32))


def make_step(
    config: Config,
    optimizer: Optimizers,
    frozen_rows: Mapping[str, int | Int[ArrayLike, ""] | Bool[ArrayLike, " _rows"]] | None = None,
) -> Step:
    """Build `step(state, batch, scale=1.0) -> (state, info)`, where `scale` multiplies the rate.

    Its cost follows the batch, not the tables. `frozen_rows` holds some of a table's rows still:
    the first so many, or those that a mask marks.
    """

    def descend(config: Config, state: State, batch: Batch, scale: Any) -> tuple[State, Info]:
        lookups, info = _gradients(state.params, batch, config)
        params, states = dict(state.params), dict(state.optimizer)
        for name, rule in _by_table(optimizer, params, states).items():
            still = (frozen_rows or {}).get(name, 0)
            own = [(ids, grad) for table, ids, grad in lookups if table == name]
            if own and own[0][0] is None:
                total = reduce(jnp.add, (grad for _, grad in own))
                after = update_whole(rule, params[name], states[name], total, scale, still)
            else:
                rows = [
                    (
                        jnp.where(
                            gather(still, ids) if jnp.ndim(still) else ids < still, PAD, ids
                        ).ravel(),
                        grad.reshape(ids.size, grad.shape[-1]),
                    )
                    for ids, grad in own
                ]
                after = update_rows(rule, params[name], states[name], rows, scale)
            params[name], states[name] = after
        return State(params, states, state.step + 1), info

    def step(state: State, batch: Batch, scale: Any = 1.0) -> tuple[State, Info]:
        if not config.tiles or not config.needs_tree:
            return descend(config, state, batch, scale)
        tiled, untiled = replace(config, on_overflow=lambda _: None), replace(config, tiles=0)
        if config.tiles_suffice:
            return descend(tiled, state, batch, scale)
        # Ask the loss whether this batch fits into `tiles`. The compiler drops the rest of that
        # run. A batch that does not fit is scored without tiles.
        answers = [jnp.array(False)]
        asking = replace(config, on_overflow=answers.append)
        info = _evaluate(partial(read, state.params), batch, asking)
        overflows = reduce(jnp.logical_or, answers)
        result = state, jax.tree.map(jnp.zeros_like, info)
        result = when(~overflows, lambda r, *x: descend(tiled, r[0], *x), result, batch, scale)
        return when(overflows, lambda r, *x: descend(untiled, r[0], *x), result, batch, scale)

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


def _gradients(
    params: Params, batch: Batch, config: Config
) -> tuple[list[tuple[str, Any, Array]], Info]:
    """For each call of `take`, its name, its ids, and the gradient of what it returned.

    A first run, on shapes alone, finds what is taken. The second adds an array of zeros to each
    result of `take`, and is differentiated by those arrays. The compiler drops the additions.
    """
    names, shapes = [], []

    def note(name: str, ids: Any = None) -> Array:
        rows = read(params, name, ids)
        names.append(name)
        shapes.append(jax.ShapeDtypeStruct(rows.shape, rows.dtype))
        return rows

    def shifted_loss(shifts: list[Array]) -> tuple[Float[Array, ""], tuple[list, Info]]:
        all_ids: list[Array | None] = []

        def take(name: str, ids: Any = None) -> Array:
            all_ids.append(None if ids is None else jnp.asarray(ids))
            return read(params, name, ids) + shifts[len(all_ids) - 1]

        info = _evaluate(take, batch, config)
        return info.loss, (all_ids, info)

    jax.eval_shape(lambda: _evaluate(note, batch, config))
    grads, (all_ids, info) = jax.grad(shifted_loss, has_aux=True)([*map(jnp.zeros_like, shapes)])
    return list(zip(names, all_ids, grads, strict=True)), info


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
