"""Checking a model or loss that the reference does not have.

The function under test comes as a `Subject`, so that the kit itself needs no JAX. Its loss and
gradients are taken in float64, where finite differences are precise to many digits.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from catvec_reference import Batch, Config, Params
from catvec_reference.conform import inputs
from catvec_reference.conform.cases import Case, named_rng
from catvec_reference.conform.compare import difference
from catvec_reference.conform.nested import cast
from catvec_reference.conform.report import Report
from catvec_reference.conform.runner import tally

KINDS = ("plain", "repeats", "padding", "one-word", "empty-windows")
"""Tables that are `fresh` or `large` would put finite differences on a kink, or drown them."""

STEP, DIRECTIONS, RATE = 1e-6, 3, 0.25


class Subject(NamedTuple):
    """A model with its loss, under one layout of negatives."""

    name: str
    config: Config
    """What the twin is given."""
    like: Config
    """A built-in model and output layer that take the same batches."""
    shapes: dict[str, tuple[int, ...]]
    loss: Callable
    """`loss(params, batch, offset)` in float64, with `offset` added to the rows of `PAD`."""
    gradients: Callable
    """`gradients(params, batch)` in float64."""
    descend: Callable
    """`descend(params, batch, rate)`: the tables after the real step of SGD, in float32."""


def check_subjects(subjects: list[Subject], twin: Any, rounds: int = 1, seed: int = 0) -> Report:
    """`twin(params, batch, config)` gives the loss in NumPy. It may be `None`, or an object with
    the protocol's `loss` and, if you derived them, `gradients`."""
    twin = twin() if isinstance(twin, type) else twin
    twin_loss, twin_gradients = getattr(twin, "loss", twin), getattr(twin, "gradients", None)
    by_name = {subject.name: subject for subject in subjects}

    def fault(label: str, subject: Subject, params: Params, batch: Batch) -> str | None:
        def their_loss(params: Params) -> float:
            if twin_loss is None:
                return float(subject.loss(params, batch, 0.0))
            return float(twin_loss(cast(params, "float64"), cast(batch, "float64"), subject.config))

        if label == "loss":
            if twin_loss is None:
                raise NotImplementedError
            return _off("loss", subject.loss(params, batch, 0.0), their_loss(params), 1e-6)
        if label == "loss-without-pad":
            plain, moved = (subject.loss(params, batch, offset) for offset in (0.0, 1.0))
            return _off("loss when the rows of PAD change", moved, plain, 1e-9)
        grads = subject.gradients(params, batch)
        if label == "update-sgd":
            after = subject.descend(params, batch, RATE)
            expected = {name: params[name] - RATE * grads[name] for name in params}
            return _off("update", after, expected, 1e-4)
        if twin_gradients:
            return _off("gradients", grads, twin_gradients(params, batch, subject.config), 1e-6)
        return _off_the_differences(grads, their_loss, params)

    def try_case(case: Case) -> str | None:
        label, name, *_ = case.name.split("/")
        params, batch = (cast(case.arguments[key], "float64") for key in ("params", "batch"))
        try:
            return fault(label, by_name[name], params, batch)
        except NotImplementedError:
            raise
        except Exception as error:
            return f"{case.operation} raised {type(error).__name__}: {error}"

    return tally(_cases(subjects, rounds, seed), try_case)


def _cases(subjects: list[Subject], rounds: int, seed: int) -> Iterator[Case]:
    for subject, kind, number in itertools.product(subjects, KINDS, range(rounds)):
        name = f"{subject.name}/{kind}/{number}"
        rng = named_rng(name, seed)
        params = {
            table: np.asarray(rng.normal(size=shape) / max(shape[-1:], default=1) ** 0.25)
            for table, shape in subject.shapes.items()
        }
        batch = inputs.random_batch(rng, subject.like, kind)
        tree = inputs.random_tree(rng, subject.shapes["output"][0])
        batch = batch._replace(tree=tree, ancestors=inputs.ANCESTORS)
        arguments = cast({"params": params, "batch": batch}, "float32")
        for label in ("loss", "loss-without-pad", "gradients", "update-sgd"):
            yield Case(f"{label}/{name}", label.partition("-")[0], arguments)


def _off(what: str, got: Any, expected: Any, share: float) -> str | None:
    """Allow each array `share` of one more than its largest number."""

    def limit(values: Any) -> np.ndarray:
        return np.full(np.shape(values), share * (1 + np.abs(values).max()))

    if isinstance(expected, dict):
        return difference(what, got, expected, {name: limit(expected[name]) for name in expected})
    return difference(what, got, expected, limit(expected))


def _off_the_differences(grads: Params, loss: Callable, params: Params) -> str | None:
    """Compare slopes along random directions, which a wrong number anywhere would change."""
    rng, size = np.random.default_rng(0), 1 + abs(loss(params))
    for name, _ in itertools.product(params, range(DIRECTIONS)):
        way = rng.normal(size=params[name].shape)
        up, down = (
            loss(params | {name: np.asarray(params[name] + h * way)}) for h in (STEP, -STEP)
        )
        got, expected = (grads[name] * way).sum(), (up - down) / (2 * STEP)
        limit = 1e-5 * np.linalg.norm(grads[name]) + 1e-8 * size
        if fault := difference(f"gradients/{name}, along a random direction", got, expected, limit):
            return fault
    return None
