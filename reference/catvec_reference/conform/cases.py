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

QUICK = {
    "ev-dbow/sum/hs": ("infer",),
    "ev-dbow/mean/neg": (),
    "cv-dbow/sum/neg-shared": ("row-adagrad",),
    "cv-dbow/concat/softmax": ("infer",),
    "ev-dm/concat/neg-shared": ("adagrad",),
    "cv-dm/mean/neg": ("adam",),
    "cv-dm/mean/neg-shared": ("row-adagrad", "infer"),
    "cv-dm/mean/hs": ("sgd",),
    "skipgram/sum/hs": ("adagrad",),
    "cbow/mean/neg-shared": (),
    "classifier/sum/softmax": ("row-adagrad",),
    "classifier/sum/neg": (),
}
"""The default combinations. Each has its loss and gradients checked, and what is listed here.
Every model, pooling, output layer and optimiser occurs."""


class Case(NamedTuple):
    """One call: `implementation.<operation>(*arguments.values())`."""

    name: str
    operation: str
    arguments: dict[str, Any]


class Selection(NamedTuple):
    """Which cases to generate: every combination of the names that are selected.

    Where no model, pooling, output layer or optimiser is left out, only the combinations in
    `QUICK` are generated, unless `all` is set.
    """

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
    all: bool = False


CHOICES = {
    field: known for field, known in Selection()._asdict().items() if isinstance(known, tuple)
}


def generate(selection: Selection | None = None) -> list[Case]:
    """The selected cases. A case depends on its name, `dim` and `seed` alone."""
    selection = selection or Selection()
    validate(selection)
    cases: list[Case] = []
    parts = ("models", "poolings", "outputs", "optimizers")
    quick = not selection.all and all(getattr(selection, part) == CHOICES[part] for part in parts)
    for model, pooling, layer in itertools.product(MODELS, POOLINGS, LAYERS):
        cell = f"{model}/{pooling}/{layer}"
        chosen = model in selection.models and pooling in selection.poolings
        if not chosen or layer not in selection.outputs or (quick and cell not in QUICK):
            continue
        if model in ("skipgram", "classifier") and pooling != "sum":
            continue
        config = make_config(model, pooling, layer, selection.dim)
        extras = QUICK[cell] if quick else (*selection.optimizers, "infer")
        for kind, number in itertools.product(selection.kinds, range(selection.rounds)):
            cases += _numeric_cases(f"{cell}/{kind}/{number}", config, kind, extras, selection)
    for number in range(selection.rounds):
        cases += _sampler_cases(number, selection.seed)
    return [case for case in cases if case.operation in selection.operations]


def make_config(model: str, pooling: str, layer: str, dim: int | None = None) -> Config:
    """Small settings that differ from one combination to the next."""
    rng = named_rng(f"{model}/{pooling}/{layer}", 0)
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


def _numeric_cases(
    name: str, config: Config, kind: str, extras: Sequence[str], selection: Selection
) -> Iterator[Case]:
    """The loss, the gradients, and the `extras`: optimisers' names, and `infer`."""
    if kind == "empty-windows":
        if config.model in ("ev-dbow", "cv-dbow", "classifier"):
            return
        config = config._replace(empty_windows=True)

    def case(operation: str, arguments: dict[str, Any], label: str = "") -> Case:
        return Case(f"{label or operation}/{name}", operation, cast(arguments, "float32"))

    rng = named_rng(name, selection.seed)
    params, batch = inputs.random_params(rng, config, kind), inputs.random_batch(rng, config, kind)
    common = {"batch": batch, "config": config}
    yield case("loss", {"params": params} | common)
    yield case("gradients", {"params": params} | common)
    optimizers = [extra for extra in extras if extra != "infer"]
    for optimizer in optimizers if "update" in selection.operations else ():
        state = inputs.random_state(
            named_rng(optimizer + name, selection.seed), params, optimizer, kind
        )
        rule = {"optimizer": optimizer, "rate": 0.25, "scale": 0.75}
        yield case("update", {"state": state} | common | rule, f"update-{optimizer}")
    if "infer" in extras and own_tables(config.model) and (config.shared or config.output != "neg"):
        yield case("infer", infer_arguments(rng, params, batch, config))


def _sampler_cases(number: int, seed: int) -> Iterator[Case]:
    rng = named_rng(f"samplers/{number}", seed)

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
    yield case("empty_windows", "shrunk", lengths=lengths, window=3)


def named_rng(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def validate(selection: Selection) -> None:
    """Refuse an unknown name, or a number that is too low."""
    for field, known in CHOICES.items():
        for value in getattr(selection, field):
            if value not in known:
                raise UsageError(f"{value!r} is none of the {field}: {', '.join(known)}.")
    for field, least in (("dim", 1), ("rounds", 1), ("seed", 0)):
        value = getattr(selection, field)
        if value is not None and value < least:
            raise UsageError(f"The {field} setting is {value}. Give {least} or more.")
