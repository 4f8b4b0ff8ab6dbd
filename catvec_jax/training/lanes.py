"""One member on two cores: each lane trains on half of the entities, and they merge as they go.

For a model that predicts words, that is faster than a mesh of two CPU devices, which exchange
vectors in every step. Lanes that wrote to one table would not repeat bit for bit. So a lane has its
own entities' rows, and its own copy of the other tables.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from catvec_jax import core
from catvec_jax.core.sparse import gather
from catvec_jax.training.devices import compiler_options, size_of
from catvec_jax.training.layout import place_like, to_host
from catvec_jax.training.runner import Run

Shared = dict[str, Any]
"""Each table that both lanes learn, with its sums of `row-adagrad`."""

HEAD, PERIOD = 2048, 16
"""The first 2,048 rows merge after every block, twice as many after every second, and so on;
all merge after every 16th. Ids fall with frequency, so rows merge about as often as they move."""
_RUN = 256
"""Rows merged at a time, within a core's cache. A table's capacity is a multiple of it."""


def extra_bytes(shapes: core.State) -> int:
    """The memory that a second lane costs, at its peak."""
    return size_of(shapes) + size_of(_shared(shapes))


class Lanes:
    """The state of training, in one lane or two."""

    def __init__(self, state: core.State, count: int, helper: Executor) -> None:
        """`helper` has one thread. JAX runs each thread's calls in a queue of its own."""
        self._helper, self._blocks = helper, 0
        self._states = [state] if count == 1 else [_half(state, lane) for lane in range(2)]
        self._base = _shared(state) if count > 1 else None

    @property
    def merged(self) -> bool:
        """Whether the lanes agree in every row, so that `state` loses nothing."""
        return self._base is None or self._blocks % PERIOD == 0

    def advance(self, run: Run, inputs: Sequence[tuple[Any, ...]]) -> list[core.Info]:
        """Start `run(state, *inputs)` in each lane, without waiting for it to end."""
        results = [run(self._states[0], *inputs[0])]
        if self._base is not None:
            results.append(self._helper.submit(run, self._states[1], *inputs[1]).result())
        self._states, self._blocks = [state for state, _ in results], self._blocks + 1
        self._merge(core.PAD if self.merged else HEAD * (self._blocks & -self._blocks))
        return [info for _, info in results]

    def end_epoch(self) -> None:
        if not self.merged:
            self._merge(core.PAD)
        self._blocks = 0

    def state(self) -> core.State:
        """As one lane would hold it."""
        if self._base is None:
            return self._states[0]

        def join(path: Any, *lanes: Array) -> Array:
            if not _is_own(path):
                return lanes[0]
            rows = np.stack(list(map(to_host, lanes)), axis=1)
            return jax.device_put(rows.reshape(-1, *rows.shape[2:]))

        return jax.tree.map_with_path(join, *self._states)

    def _merge(self, rows: int) -> None:
        if self._base is not None:
            self._base, self._states = _merger()(self._base, self._states, rows)


def combine(
    base: Float[Array, "rows dim"],
    first: Float[Array, "rows dim"],
    second: Float[Array, "rows dim"],
) -> Float[Array, "rows dim"]:
    """Adasum (Maleki and others, 2021), by row: unrelated moves add up, and like ones average.

    A sum would overshoot in frequent rows, which both lanes take to one place, and a mean would
    halve what either learnt of a rare row.
    """
    a, b = first - base, second - base
    overlap = (a * b).sum(-1, keepdims=True) / 2

    def share(move: Float[Array, "rows dim"]) -> Float[Array, "rows dim"]:
        return move * (1 - overlap / ((move * move).sum(-1, keepdims=True) + 1e-30))

    return base + share(a) + share(b)


def _merge(base: Shared, states: list[core.State], rows: Array) -> tuple[Shared, list[core.State]]:
    """Bring the first `rows` rows of every shared table into agreement."""

    def merge_leaf(*copies: Array) -> tuple[Array, ...]:
        def merge_run(run: Array, copies: tuple[Array, ...]) -> tuple[Array, ...]:
            # With slices in place of ids, XLA copies the tables for every run.
            ids = run * _RUN + jnp.arange(_RUN)
            old, a, b = (gather(copy, ids) for copy in copies)
            new = combine(old, a, b) if old.ndim == 2 else a + (b - old)
            return tuple(copy.at[ids].set(new) for copy in copies)

        return jax.lax.fori_loop(0, jnp.minimum(rows, len(copies[0])) // _RUN, merge_run, copies)

    merged = jax.tree.map(merge_leaf, base, *map(_shared, states))
    base, *lanes = jax.tree.transpose(jax.tree.structure(base), None, merged)
    step = jnp.maximum(*(state.step for state in states))
    return base, [
        _with_shared(s, own)._replace(step=step) for s, own in zip(states, lanes, strict=True)
    ]


@cache
def _merger() -> Callable[..., tuple[Shared, list[core.State]]]:
    return jax.jit(_merge, donate_argnums=(0, 1), compiler_options=compiler_options())


def _half(state: core.State, lane: int) -> core.State:
    def copy(path: Any, leaf: Array) -> Array:
        return place_like(to_host(leaf)[lane::2] if _is_own(path) else to_host(leaf), leaf)

    return jax.tree.map_with_path(copy, state)


def _is_own(path: Any) -> bool:
    return jax.tree_util.DictKey("entity") in path


def _shared(state: core.State) -> Shared:
    tables = state.optimizer.items()
    return {name: (state.params[name], own.inner) for name, own in tables if name != "entity"}


def _with_shared(state: core.State, shared: Shared) -> core.State:
    sums = {name: state.optimizer[name]._replace(inner=own) for name, (_, own) in shared.items()}
    tables = {name: table for name, (table, _) in shared.items()}
    return state._replace(params=state.params | tables, optimizer=state.optimizer | sums)
