"""Training a model that predicts categories, from nothing or from where it stands."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Float
from scipy import sparse

from catvec_jax import core
from catvec_jax.core.ragged import Ragged
from catvec_jax.inference.calibration import HeldOut
from catvec_jax.inference.ranking import CANDIDATES, leading
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.design import Design, behaves_as, builtin_names
from catvec_jax.members.pooling import OwnPooling
from catvec_jax.members.profiles import Profiles
from catvec_jax.text.spill import Shards
from catvec_jax.training import classifier_plan as plan
from catvec_jax.training import devices, layout
from catvec_jax.training.configs import learns_codes
from catvec_jax.training.encoding import Bags, Encoded, encode_features
from catvec_jax.training.loop import fit
from catvec_jax.training.rehearsal import Rehearsal, plan_rehearsal
from catvec_jax.training.stage import Stage
from catvec_jax.training.state import (
    Rows,
    choose_optimizer,
    host_tables,
    row_sums,
    start_state,
    state_shapes,
    stored_tables,
    to_float16,
)
from catvec_jax.training.statistics import Bayes
from catvec_jax.training.tables import given_rows

_category_codes = jax.jit(core.category_codes, static_argnums=(1, 2))


def train_classifier(
    config: core.Config, before: Classifier | None, stage: Stage, number: int
) -> tuple[Classifier, list[float]]:
    """The member once it has learnt the stage's rows, and the loss in each epoch."""
    new = stage.known + np.flatnonzero(stage.corpus.categories.lengths)
    if before and not len(new):
        return replace(before, vocabulary=before.vocabulary.grown(stage.words, stage.min_count)), []
    # Held-out rows are learnt with the steps that their fold has compiled.
    planned = stage.known if stage.capacities else 0
    stage = stage.on_devices(plan.useful_devices(stage, planned or len(new)))
    config = before.design.continued(config) if before else config
    before = before if stage.known else None  # with no old row, there is nothing to remember
    data = encode_features(stage, before, nodes=not all(builtin_names(config)))
    rows, codes_used = _known_rows(config, data, before)
    config = _narrowed(config, data, rows, codes_used)
    rows, codes_used = _with_codes(config, data, rows, codes_used)
    sizes, bayes = data.sizes, None
    if not before and len(rows) == 1 and codes_used == sizes.categories <= config.dim:
        bayes = Bayes(sizes.words, stage) if behaves_as(config, "classifier", "softmax") else None
    profiles = before.profiles if before else Profiles()
    rehearsal = plan_rehearsal(profiles, sizes.words, new, stage)
    count = len(stage.corpus.take(new - stage.known).shards)
    data = replace(
        data,
        shards=_with_rehearsal(data.shards, rehearsal, count, bayes),
        importance=rehearsal.importance,
        sizes=sizes._replace(words=stage.capacity(number, "words", sizes.words)),
    )
    texts = planned or len(new) + len(rehearsal.items)
    by_code = data
    if before and len(before.merged_into) and all(builtin_names(config)):
        by_code, rows = _by_code(data, before, rows)
    state, losses = _fit(config, by_code, before, rows, number, texts)

    devices.release_memory()
    name = stage.settings.recipes[number].name
    tables = {
        table: (layout.host_rows if table == "word" else layout.to_host)(state.params[table])
        for table in sorted(state.params)
    }
    tables["output"] = tables["output"][: sizes.categories]
    addend = bayes.rows(tables["output"]) if bayes else None
    epochs = before.epochs if before else len(losses)
    member = classifier_member(name, tables, data, config, epochs, profiles, addend)
    sums = row_sums(state.optimizer["word"]) if "word" in tables else None
    if sums is not None:
        member = replace(member, accumulators=np.array(layout.to_host(sums)[: sizes.words]))
    if before:
        member = replace(member, merged_codes=before.merged_codes, merged_into=before.merged_into)
    return replace(member, codes_used=codes_used), losses


def classifier_member(
    name: str,
    tables: dict[str, np.ndarray],
    data: Encoded,
    config: core.Config,
    epochs: int,
    profiles: Profiles | None = None,
    addend: Callable[[slice], np.ndarray] | None = None,
) -> Classifier:
    """The member that has these tables. `profiles` are those of its old rows."""
    stage, design, features = data.stage, Design.of(config, data.nodes), len(data.features)
    named = stage.items.categories.take(np.concatenate([items for items, _ in data.sample]))
    bags = sparse.vstack([bags for _, bags in data.sample])
    profiles = Profiles() if profiles is None else profiles
    profiles = profiles.with_rows(bags, named, stage.sizes_before, stage.categories.counts)
    del bags
    devices.release_memory()
    declared = {table: tables[table] for table in tables if table not in ("word", "output")}
    return Classifier(
        name=name,
        design=design,
        vocabulary=data.vocabulary,
        multilingual=stage.corpus.reader.langs is not None,
        features=data.features,
        table=to_float16(name, tables.get("word", np.zeros((0, 0))), addend, features),
        accumulators=np.zeros(0, np.float32),
        codes=np.array(tables["output"], np.float32),
        codes_used=len(tables["output"]),
        profiles=profiles,
        epochs=epochs,
        declared=stored_tables(name, declared, design, data),
    )


def _known_rows(
    config: core.Config, data: Encoded, before: Classifier | None
) -> tuple[dict[str, Rows], int]:
    """The rows that do not start afresh, and how many codes have been handed out with them."""
    if before:
        return {name: Rows(table) for name, table in before.tables.items()}, before.codes_used
    given = data.stage.settings.tables
    if given and given.featured and _any_width(config):
        first = np.asarray(given.get("output", given.get("word")))
        if first.ndim == 2:
            config = replace(config, dim=min(config.dim, first.shape[1]))
    rows = given_rows(data, config)
    return rows, len(given["output"]) if "output" in rows else 0


def _any_width(config: core.Config) -> bool:
    """Whether more columns of zeros would change no score, as in a weighted sum of rows."""
    layer = config.output_layer
    return bool(builtin_names(config)[0]) and not layer.tables and not layer.dense


def _narrowed(config: core.Config, data: Encoded, rows: dict[str, Rows], used: int) -> core.Config:
    """A weighted sum of rows needs only an axis for each category, which saves time and space."""
    if not _any_width(config):
        return config
    used += data.sizes.categories - (len(rows["output"].values) if "output" in rows else 0)
    known = max((part.values.shape[1] for part in rows.values()), default=0)
    return replace(config, dim=max(min(config.dim, used + -used % 16), known))


def _with_codes(
    config: core.Config, data: Encoded, rows: dict[str, Rows], used: int
) -> tuple[dict[str, Rows], int]:
    """A category that has no code gets the next one."""
    if learns_codes(config):
        return rows, 0
    count, width = core.table_shapes(config, data.sizes)["output"]
    values, ids = rows.get("output", Rows(np.zeros((0, width))))
    ids = np.arange(len(values)) if ids is None else ids
    codes, new = np.zeros((count, width), np.float32), np.setdiff1d(np.arange(count), ids)
    codes[ids, : values.shape[1]] = values
    if len(new):
        key = jax.random.key(data.stage.settings.seed)
        codes[new] = np.asarray(_category_codes(key, used + len(new), width))[used:]
    return rows | {"output": Rows(codes)}, used + len(new)


def _by_code(
    data: Encoded, before: Classifier, rows: dict[str, Rows]
) -> tuple[Encoded, dict[str, Rows]]:
    """With each merged code as a category of its own. A row learns the one that it is nearest."""
    codes, named = (
        rows["output"].values,
        Ragged(data.categories.values.copy(), data.categories.offsets),
    )
    merged = np.pad(
        before.merged_codes, ((0, 0), (0, codes.shape[1] - before.merged_codes.shape[1]))
    )

    def shards() -> Iterator[Bags]:
        for items, bags in data.shards:
            at = Ragged(np.arange(len(named.values)), named.offsets).take(items)
            at = at.keep(np.isin(named.values[at.values], before.merged_into))
            hidden = before.pool(bags.tocsr()[at.rows][:, : len(before.features)])
            best = before.best_codes(hidden, named.values[at.values])
            named.values[at.values] = best + (best >= len(before.codes)) * (
                len(codes) - len(before.codes)
            )
            yield items, bags

    count = len(codes) + len(merged)
    sizes, output = data.sizes._replace(categories=count), Rows(np.vstack([codes, merged]))
    return replace(
        data, shards=shards(), categories=named, counts=np.ones(count), sizes=sizes
    ), rows | {"output": output}


def _with_rehearsal(
    shards: Iterable[Bags], rehearsal: Rehearsal, count: int, bayes: Bayes | None
) -> Iterator[Bags]:
    """Each of the `count` shards with its part of the old rows. `bayes` counts the new ones."""
    for part, (items, bags) in enumerate(shards):
        if bayes:
            bayes.add(items, bags)
        if len(old := rehearsal.items[part::count]):
            items, bags = np.append(items, old), sparse.vstack([bags, rehearsal.bags[part::count]])
        yield items, bags


def _fit(
    config: core.Config,
    data: Encoded,
    before: Classifier | None,
    rows: dict[str, Rows],
    number: int,
    texts: int,
) -> tuple[core.State, list[float]]:
    stage, settings = data.stage, data.stage.settings
    optimizer = choose_optimizer(settings, plan.rates(stage), config)
    needed = devices.size_of(state_shapes(config, data.sizes, optimizer)) * 3 // 2
    what = f"The classifier's {len(data.features):,} features at {config.dim} dimensions"
    devices.require_memory(needed, stage.mesh, what)
    devices.release_memory()
    epochs = settings.epochs or stage.epochs or (before.epochs if before else None)
    validate = _validator(config, data) if stage.held_out and not epochs else None
    batches = core.batches(
        data,
        config,
        epochs or (plan.MOST_EPOCHS if validate else plan.PLAIN_EPOCHS),
        seed=settings.seed,
        size=stage.share_of(settings.batch_size) or plan.batch_size(stage, texts),
        cooldown=1,
        devices=stage.devices,
        store=Shards(),
    )
    sums = {"word": before.accumulators} if before else {}
    frozen = () if learns_codes(config) else ("output",)
    return fit(
        start_state(config, data.sizes, optimizer, stage, rows, sums, frozen),
        *(stage, number, batches, data.noise, optimizer),
        validate=validate,
    )


def _validator(config: core.Config, data: Encoded) -> Callable[[core.State], float]:
    """The log loss of up to 4,000 held-out rows."""
    stage = data.stage
    assert stage.held_out is not None
    texts, truth = stage.held_out
    some = np.arange(0, len(texts), -(-len(texts) // 4000))
    kinds = data.features.count(texts.tokens.take(some), stage.corpus.reader.langs is not None)
    bags, truth = data.features.weigh(kinds).by_id(data.sizes.words), truth.take(some)

    ids, narrow = Ragged(bags.indices, bags.indptr).distinct(data.sizes.words)

    def pool(state: core.State) -> Float[np.ndarray, "texts dim"]:
        if builtin_names(config)[0]:
            return narrow.matrix(len(ids), bags.data) @ layout.host_rows(state.params["word"])[ids]
        return OwnPooling(config, host_tables(state))(bags)

    def loss(state: core.State) -> float:
        codes = layout.to_host(state.params["output"])
        ranking = leading(
            pool(state), lambda h: h @ codes.T, stage.categories.counts > 0, CANDIDATES
        )
        return HeldOut(ranking, truth).temperature_and_loss()[1]

    return loss
