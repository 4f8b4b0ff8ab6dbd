"""The generated cases: every model, pooling, output layer and optimiser, on each kind of input."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from catvec_reference import MODELS, OPTIMIZERS, PAD, Batch, Chunk, Config, Params
from catvec_reference.conform import inputs
from catvec_reference.conform.nested import cast
from catvec_reference.conform.protocol import OPERATIONS, UsageError
from catvec_reference.models import own_tables

LAYERS = ("neg", "neg-shared", "hs", "softmax")
POOLINGS = ("sum", "mean", "concat")
ITERATIONS = 4


class Case(NamedTuple):
    """One call: `implementation.<operation>(*arguments.values())`."""

    name: str
    operation: str
    arguments: dict[str, Any]


class Selection(NamedTuple):
    """Which cases to generate. The defaults select them all."""

    operations: Sequence[str] = OPERATIONS
    models: Sequence[str] = tuple(MODELS)
    poolings: Sequence[str] = POOLINGS
    outputs: Sequence[str] = LAYERS
    optimizers: Sequence[str] = tuple(OPTIMIZERS)
    kinds: Sequence[str] = inputs.KINDS
    dim: int | None = None
    """`None` takes 3, 4, 8 or 17 for each combination of model, pooling and output layer."""
    rounds: int = 1
    seed: int = 0


CHOICES = {
    field: known for field, known in Selection()._asdict().items() if isinstance(known, tuple)
}


def generate(selection: Selection | None = None) -> list[Case]:
    """The selected cases. A case depends on its name, `dim` and `seed` alone."""
    selection = selection or Selection()
    _validate(selection)
    cases: list[Case] = []
    for model, pooling, layer in itertools.product(MODELS, POOLINGS, LAYERS):
        if model in ("skipgram", "classifier") and pooling != "sum":
            continue
        if (
            model in selection.models
            and pooling in selection.poolings
            and layer in selection.outputs
        ):
            cell = f"{model}/{pooling}/{layer}"
            config = make_config(model, pooling, layer, selection.dim)
            for kind, number in itertools.product(selection.kinds, range(selection.rounds)):
                cases += _numeric_cases(f"{cell}/{kind}/{number}", config, kind, selection)
    for number in range(selection.rounds):
        cases += _sampler_cases(number, selection.seed)
    return [case for case in cases if case.operation in selection.operations]


def make_config(model: str, pooling: str, layer: str, dim: int | None = None) -> Config:
    """Small settings that differ from one combination to the next."""
    rng = _rng(f"{model}/{pooling}/{layer}", 0)
    size, window = int(rng.choice([3, 4, 8, 17])), int(rng.integers(2, 4))
    return Config(
        model,
        layer.removesuffix("-shared"),
        dim or size,
        pooling,
        window,
        negatives=2,
        shared=(2, 3) if layer == "neg-shared" else None,
        margin=1.5 if layer == "softmax" else 0.0,
    )


def infer_arguments(
    rng: np.random.Generator, params: Params, batch: Batch, config: Config
) -> dict[str, Any]:
    """Inference on a batch's strips: two make text 0, one is text 2, and text 1 has none."""
    text = np.where(batch.entity == PAD, PAD, [0, 0, 2, 3])
    chunk = Chunk(batch.words, batch.weights, text, text[:, None], np.ones(len(text)))
    negatives = [rng.permutation(len(params["output"]))[:3] for _ in range(ITERATIONS)]
    return {
        "params": params,
        "chunk": chunk,
        "negatives": np.array(negatives),
        "tree": batch.tree,
        "config": config,
        "texts": len(text),
        "rate": 0.5,
    }


def _numeric_cases(name: str, config: Config, kind: str, selection: Selection) -> Iterator[Case]:
    def case(operation: str, arguments: dict[str, Any], label: str = "") -> Case:
        return Case(f"{label or operation}/{name}", operation, cast(arguments, "float32"))

    rng = _rng(name, selection.seed)
    params, batch = inputs.random_params(rng, config, kind), inputs.random_batch(rng, config, kind)
    common = {"batch": batch, "config": config}
    yield case("loss", {"params": params} | common)
    yield case("gradients", {"params": params} | common)
    for optimizer in selection.optimizers if "update" in selection.operations else ():
        state = inputs.random_state(_rng(optimizer + name, selection.seed), params, optimizer, kind)
        rule = {"optimizer": optimizer, "rate": 0.25, "scale": 0.75}
        yield case("update", {"state": state} | common | rule, f"update-{optimizer}")
    if own_tables(config.model) and (config.shared or config.output != "neg"):
        yield case("infer", infer_arguments(rng, params, batch, config))


def _sampler_cases(number: int, seed: int) -> Iterator[Case]:
    rng = _rng(f"samplers/{number}", seed)

    def case(operation: str, label: str, **arguments: Any) -> Case:
        seeded = {"seed": int(rng.integers(2**31))} | arguments
        return Case(f"{operation}/{label}/{number}", operation, cast(seeded, "float32"))

    counts = rng.permutation([0, 1, 8, 8, 30, 150, 800, 5000])
    yield case("negatives", "skewed", counts=counts, draws=200_000)
    yield case("negatives", "even", counts=np.full(5, 7), draws=50_000)
    words = rng.choice(np.flatnonzero(counts), 40_000)
    yield case("subsample", "skewed", words=words, counts=counts, threshold=0.005)
    for label, texts in (("fixed", 40), ("shrunk", 800)):
        lengths = rng.permutation(np.arange(texts) % 10)
        yield case("windows", label, lengths=lengths, window=3, shrink=label == "shrunk")


def _rng(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _validate(selection: Selection) -> None:
    for field, known in CHOICES.items():
        for value in getattr(selection, field):
            if value not in known:
                raise UsageError(f"{value!r} is none of the {field}: {', '.join(known)}.")
    for field, least in (("dim", 1), ("rounds", 1), ("seed", 0)):
        value = getattr(selection, field)
        if value is not None and value < least:
            raise UsageError(f"The {field} setting is {value}. Give {least} or more.")
