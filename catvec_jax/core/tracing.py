"""What a model or a loss does, found by running it on shapes alone. Nothing is computed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Var
from jaxtyping import Array

from catvec_jax.core.records import Architecture, Dense, Output, Table, declarations
from catvec_jax.core.types import BaseConfig, Batch, Task, Tree


class Probe(NamedTuple):
    """The shapes of the batch that a function is traced on."""

    strips: int = 4
    width: int = 6
    slots: int = 2
    depth: int = 3
    """The length of a path, in the Huffman tree and in the category tree."""


class Trace(NamedTuple):
    """A function's program. Its outputs are the result's arrays, then the ids of each read."""

    program: ClosedJaxpr
    result: Any
    reads: list[str]
    """The table of each `take(table, ids)`, in order."""
    fields: list[str]
    """The field of `Batch` or `Task` behind each of the program's inputs."""

    def sources(self, outputs: slice, masks: bool = True) -> set[str]:
        """The fields that some outputs depend on. Without `masks`, booleans do not count."""
        jaxpr = self.program.jaxpr
        needed = {var for var in jaxpr.outvars[outputs] if isinstance(var, Var)}
        for equation in reversed(jaxpr.eqns):
            if needed.intersection(equation.outvars):
                inputs: Any = (var for var in equation.invars if isinstance(var, Var))
                needed.update(var for var in inputs if masks or var.aval.dtype != bool)
        return {name for name, var in zip(self.fields, jaxpr.invars, strict=True) if var in needed}


@lru_cache(maxsize=256)
def describe_model(model: Architecture, config: BaseConfig) -> Architecture:
    """The record with every field filled in."""
    if None not in vars(model).values():
        return model
    trace, declared = trace_model(model, config, Probe()), declarations(model)
    used, targets = trace.sources(slice(None)), trace.sources(slice(1, 2), masks=False)
    of_categories = "categories" in targets and "words" not in targets
    predicts = model.predicts or ("categories" if of_categories else "words")
    inputs, own, reads_words = set(), set(), False
    for place, name in enumerate(trace.reads, len(Task._fields)):
        if name != "output":
            ids = trace.sources(slice(place, place + 1), masks=False)
            inputs.add(name)
            reads_words |= name == "word" or "words" in ids
            if name != "word" and "words" not in ids and ids & {"entity", "categories"}:
                own.add(name)
    own |= {name for name in inputs if has_own_rows(declared[name])}
    windows = "reach" in used or (reads_words and predicts == "words")
    windows = windows if model.windows is None else model.windows
    return _filled(
        model,
        predicts=predicts,
        windows=windows,
        pooling="mean" if windows else "sum",
        empty_windows=windows and bool(own),
        inputs=sorted(inputs),
        own=sorted(own),
        ancestors="ancestors" in used,
    )


@lru_cache(maxsize=256)
def describe_output(layer: Output, model: Architecture, config: BaseConfig) -> Output:
    """The record with every field filled in.

    Noise draws and candidates differ in shape, and the loss gets the kind that it can run on.
    If it runs on both, it gets draws to predict words and candidates to predict categories.
    """
    if None not in vars(layer).values():
        return layer
    kinds = ["noise", "candidates"] if model.predicts == "words" else ["candidates", "noise"]
    errors = []
    for kind in [kind for kind in kinds if kind in (layer.needs or ())] or kinds:
        try:
            trace = trace_output(replace(layer, needs=kind), model, config, Probe())
        except Exception as error:  # a user's function can refuse a shape with any error
            errors.append(error)
            continue
        used = trace.sources(slice(None))
        needs = [need for need, field in (("tree", "tree"), (kind, "negatives")) if field in used]
        return _filled(layer, needs=needs, inputs=sorted(set(trace.reads) - {"output"}))
    raise errors[0]


@lru_cache(maxsize=256)
def hidden_width(model: Architecture, config: BaseConfig) -> int:
    return trace_model(model, config, Probe()).result.hidden.shape[-1]


def has_own_rows(part: Table | Dense) -> bool:
    """Whether a table's rows belong to the training texts, so that a new text has none there."""
    return isinstance(part, Table) and part.rows in ("entities", "categories", "nodes")


def trace_model(model: Architecture, config: BaseConfig, probe: Probe) -> Trace:
    """The model's program for a batch of the probe's shapes."""
    declared = {"output": Table("output", "words")} | declarations(model)
    return _trace(model, declared, config, _batch(probe))


def trace_output(layer: Output, model: Architecture, config: BaseConfig, probe: Probe) -> Trace:
    """The loss's program for the model's task, with the negatives that it `needs`."""
    groups, draws = config.shared or (1, 0)
    probe = probe._replace(strips=probe.strips * groups)
    task, batch = trace_model(model, config, probe).result, _batch(probe)
    places = batch.words if model.predicts == "words" else batch.categories
    noise = (groups, draws) if config.shared else (*places.shape, config.negatives)
    negatives = _ids(probe.width + 5) if "candidates" in (layer.needs or ()) else _ids(*noise)
    paths = _ids(probe.width + 7, probe.depth)
    batch = batch._replace(negatives=negatives, tree=Tree(paths, paths))
    output = Table("output", "words", task.hidden.shape[-1])
    return _trace(layer, {"output": output} | declarations(model, layer), config, task, batch)


def undeclared(name: str, known: Any) -> ValueError:
    """The error for a name that `take` does not know."""
    return ValueError(
        f"take({name!r}) finds no such table, only: {', '.join(known)}. Declare it, as in "
        f"core.Architecture(function, tables=[core.Table({name!r}, rows='nodes')]), or as "
        f"dense=[core.Dense({name!r}, shape=('dim', 'dim'))]. core.Output takes the same."
    )


def _trace(
    function: Architecture | Output,
    declared: Mapping[str, Table | Dense],
    config: BaseConfig,
    *arguments: Any,
) -> Trace:
    reads, all_ids = [], []

    def take(name: str, ids: Any = None) -> Array:
        if name not in declared:
            raise undeclared(name, declared)
        part = declared[name]
        if isinstance(part, Dense) != (ids is None):
            right = f"take({name!r})" if isinstance(part, Dense) else f"take({name!r}, ids)"
            raise ValueError(f"{name!r} is a {type(part).__name__}. Read it by {right}.")
        if ids is None:
            return jnp.zeros(part.lengths(config))
        reads.append(name)
        all_ids.append(jnp.asarray(ids))
        # The rows are made of the ids, so that the program shows what depends on them.
        rows = all_ids[-1].astype(float)[..., None]
        return jnp.broadcast_to(rows, (*rows.shape[:-1], *part.lengths(config)))

    def call(*arguments: Any) -> Any:
        return function.function(take, *arguments, config), all_ids

    program, (result, _) = jax.make_jaxpr(call, return_shape=True)(*arguments)
    fields: Any = [path[1] for path, _ in jax.tree.leaves_with_path(arguments)]
    return Trace(program, result, reads, [field.name for field in fields])


def _batch(probe: Probe) -> Batch:
    words: Any = _ids(probe.strips, probe.width)
    weights: Any = jax.ShapeDtypeStruct(words.shape, jnp.float32)
    importance: Any = jax.ShapeDtypeStruct((probe.strips,), jnp.float32)
    entity, categories = _ids(probe.strips), _ids(probe.strips, probe.slots)
    ancestors = _ids(probe.slots + 7, probe.depth)
    return Batch(words, weights, entity, categories, importance, words, ancestors=ancestors)


def _ids(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def _filled(record: Any, **found: Any) -> Any:
    return replace(record, **{name: found[name] for name in found if getattr(record, name) is None})
