"""The named optimisers, and what a step needs to know of any other."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.extend.core import Jaxpr, jaxprs_in_params

_ROWS = 1009
"""The rows of the table that an optimiser is traced on. No other length is likely to equal it."""
_MIXING = {"sort", "rev", "cumsum", "cummax", "cummin", "cumprod", "cumlogsumexp", "pad", "gather"}
"""Operations that keep an array's shape, but may move values between its rows."""


def row_adagrad(rate: optax.ScalarOrSchedule, start: float = 1.0) -> optax.GradientTransformation:
    """AdaGrad with one accumulator a row: `a += |g|²`, then `w -= rate g / sqrt(a)`."""

    def init(params: Any) -> optax.ScaleByRssState:
        sums = jax.tree.map(lambda table: jnp.full(table.shape[:-1], start, table.dtype), params)
        return optax.ScaleByRssState(sums)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, optax.ScaleByRssState]:
        rows = jax.tree.map(jnp.atleast_1d, updates)  # a dense parameter may be one number
        sums = jax.tree.map(lambda a, g: a + (g * g).sum(-1), state.sum_of_squares, rows)
        scaled = jax.tree.map(lambda a, g: g * jax.lax.rsqrt(a)[..., None], sums, rows)
        shaped = jax.tree.map(lambda s, g: s.reshape(g.shape), scaled, updates)
        return shaped, optax.ScaleByRssState(sums)

    scale = optax.GradientTransformation(init, update)
    return optax.chain(scale, optax.scale_by_learning_rate(rate))


def adagrad(rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """The thesis's AdaGrad, per dimension: `a += g²` from 0, `w -= rate g / sqrt(a + 1e-6)`."""
    return optax.adagrad(rate, initial_accumulator_value=0.0, eps=1e-6)


def adam(rate: optax.ScalarOrSchedule) -> optax.GradientTransformation:
    """Adam with ε = 1e-8 inside the root (eq. 3.17). Its bias correction counts every step."""
    return optax.adam(rate, eps=0.0, eps_root=1e-8)


OPTIMIZERS: dict[str, Callable[[optax.ScalarOrSchedule], optax.GradientTransformation]] = {
    "row-adagrad": row_adagrad,
    "adagrad": adagrad,
    "adam": adam,
    "sgd": optax.sgd,
}


@lru_cache(maxsize=64)
def treats_rows_alike(optimizer: optax.GradientTransformation) -> bool:
    """Whether a row's update follows from that row alone, as with Adam but not a global norm.

    Such an optimiser can be given the rows one at a time, or on several devices. One that closes
    over a traced value, such as a rate under `vmap`, does not count.
    """
    table = jax.ShapeDtypeStruct((_ROWS, 256), jnp.float32)
    state = jax.eval_shape(optimizer.init, table)
    program = jax.make_jaxpr(optimizer.update)(table, state, table)
    by_row = all(leaf.shape[:1] in ((), (_ROWS,)) for leaf in jax.tree.leaves(state))
    traced = any(isinstance(value, jax.core.Tracer) for value in program.consts)
    return by_row and not traced and _keeps_rows_apart(program.jaxpr)


def _keeps_rows_apart(jaxpr: Jaxpr) -> bool:
    def has_rows(variables: Any) -> list[bool]:
        return [variable.aval.shape[:1] == (_ROWS,) for variable in variables]

    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, has_rows(equation.invars)
        made, nested = has_rows(equation.outvars), list(jaxprs_in_params(equation.params))
        if nested and name not in ("scan", "while"):
            apart = all(map(_keeps_rows_apart, nested))
        elif any(given):
            apart = all(made) and name not in _MIXING and not nested
        else:
            apart = not any(made) or name == "broadcast_in_dim"
        if not apart or equation.effects:
            return False
    return True
