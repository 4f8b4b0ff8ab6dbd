"""The compiled function that takes a block's steps, on one device or on a mesh."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from catvec_jax import core
from catvec_jax.core.dealing import Deal
from catvec_jax.core.step import Optimizers
from catvec_jax.training import layout
from catvec_jax.training.devices import compiler_options
from catvec_jax.training.layout import DEALT

Run = Callable[..., tuple[core.State, core.Info]]
"""`run(state, key, chunks, scales, noise, frozen_rows)`, which uses the state up."""


def runner(state: core.State, config: core.Config, optimizer: Optimizers, mesh: Mesh | None) -> Run:
    """For states that are laid out as this one is."""
    mesh = layout.mesh_for(mesh, optimizer)
    if mesh is None or DEALT not in mesh.axis_names:
        return _undealt(config, optimizer, mesh)
    dealt = frozenset(name for name, table in state.params.items() if layout.is_dealt(table))
    return _dealt(config, optimizer, mesh, Deal(DEALT, dealt))


@lru_cache(maxsize=64)
def _undealt(config: core.Config, optimizer: Optimizers, mesh: Mesh | None) -> Run:
    def run(state: core.State, key: Any, chunks: Any, scales: Any, noise: Any, frozen: Any) -> Any:
        step = core.make_step(config, optimizer, frozen)
        state, info = core.run(step, state, key, chunks, scales, noise, config)
        return layout.spread(state, config, mesh), info

    return jax.jit(run, donate_argnums=0, compiler_options=compiler_options())


@lru_cache(maxsize=64)
def _dealt(config: core.Config, optimizer: Optimizers, mesh: Mesh, deal: Deal) -> Run:
    """Each step takes the block's next chunks, one for each device, at the first one's scale."""
    whole, by_row, by_chunk = PartitionSpec(), PartitionSpec(DEALT), PartitionSpec(None, DEALT)

    def on_device(state: Any, key: Any, chunks: Any, scales: Any, noise: Any, frozen: Any) -> Any:
        key = jax.random.fold_in(key, jax.lax.axis_index(DEALT))
        chunks = jax.tree.map(lambda array: array[:, 0], chunks)
        step = core.make_step(config, optimizer, frozen, deal)
        state, info = core.run(step, state, key, chunks, scales, noise, config)
        return state, deal.total(info)

    def spec(path: Any, leaf: jax.Array) -> PartitionSpec:
        return by_row if leaf.ndim and path[1].key in deal.tables else whole

    @partial(jax.jit, donate_argnums=0, compiler_options=compiler_options())
    def run(state: core.State, *inputs: Any) -> Any:
        specs = jax.tree.map_with_path(spec, state)
        given = specs, whole, by_chunk, whole, whole, whole
        return jax.shard_map(
            on_device, mesh=mesh, in_specs=given, out_specs=(specs, whole), check_vma=False
        )(state, *inputs)

    def hand_out(steps: Any) -> jax.Array:
        steps, where = steps.reshape(-1, mesh.size, *steps.shape[1:]), NamedSharding(mesh, by_chunk)
        return jax.make_array_from_callback(steps.shape, where, steps.__getitem__)

    return lambda state, key, chunks, scales, *rest: run(
        state, key, jax.tree.map(hand_out, chunks), scales[:: mesh.size], *rest
    )
