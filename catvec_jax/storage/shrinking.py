"""A model with only what prediction needs, in coarse numbers that pack well."""

import json
from bisect import bisect_left
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.inference.ranking import SEARCHED, classifiers
from catvec_jax.inference.trained import Trained
from catvec_jax.members.arrays import inverse_lengths
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.design import OWN
from catvec_jax.members.items import Directions, Items
from catvec_jax.members.mixtures import Mixtures
from catvec_jax.members.pretrained.member import Pretrained
from catvec_jax.members.profiles import Profiles
from catvec_jax.members.protocol import Member
from catvec_jax.members.search import CELLS, highest
from catvec_jax.members.vectors import OutsideVectors, VectorModel
from catvec_jax.storage.format import pack
from catvec_jax.text.threads import in_threads
from catvec_jax.text.vocabulary import Vocabulary
from catvec_jax.version import __version__

SHARE, SMALL_ENOUGH = 0.1, 250_000
"""A model is brought down to this share of its size, but no answer is risked for fewer bytes."""
GRAINS = (0.5, 0.7, 1.0, 1.4, 1.8, 2.3, 2.8)
"""The step to which an item's vector is rounded, over the root mean square of its numbers.
Every other step is in proportion. Past the last, accuracy falls by over half a point."""
SAMPLE = 20_000
"""Features on which a grain is tried."""
CANDIDATES, WORTH = 12, 0.7
"""Codes that are tried on a row after each search, and the least that one may count, in steps."""


def shrunk(model: Trained) -> Trained:
    """See `Model.shrink`."""
    model.require_whole("shrink")
    for member in model.members:
        if isinstance(member, Classifier) and member.design.model == OWN:
            raise CatvecError(
                f"The member {member.name!r} pools its rows by your own function, so there is no "
                "telling which of them matter. Only built-in classifiers can be shrunk."
            )
    stride = max((len(own.features) for own in classifiers(model.members)), default=0) // SAMPLE + 1
    goal = max(SHARE * _size(model), SMALL_ENOUGH)

    def fits(grain: float) -> bool:
        """Judged on a sample of the features, with a hundredth to spare for its error."""
        return _size(_at(model, grain, stride), stride) <= 0.99 * goal

    return _at(model, GRAINS[bisect_left(GRAINS[:-1], True, key=fits)], 1)


def _size(model: Trained, stride: int = 1) -> int:
    """In bytes, without a pretrained encoder's weights, which stay as they are."""
    saved, arrays = pack(model)
    sizes = (
        array.nbytes * (stride if ".mixtures." in name else 1)
        for name, array in arrays.items()
        if ".encoder." not in name
    )
    return len(json.dumps(saved, separators=(",", ":"))) + sum(sizes)


def _at(model: Trained, grain: float, stride: int) -> Trained:
    """With a `stride` over 1, a classifier has rows for only a sample, and is just for sizing."""
    calibration = model.calibration
    if held_out := calibration.held_out:
        ranking = replace(
            held_out.ranking,
            scores=_rounded(held_out.ranking.scores, 2**-3),
            evidence=_significant(held_out.ranking.evidence, 8),
            familiarity=_significant(held_out.ranking.familiarity, 8),
        )
        calibration = replace(calibration, held_out=replace(held_out, ranking=ranking))
    return replace(
        model,
        members=[_member(member, model, grain, stride) for member in model.members],
        items=_items(model.items),
        calibration=calibration,
        history=[],
        release=__version__,
        shrunk=True,
    )


def _member(member: Member, model: Trained, grain: float, stride: int) -> Member:
    """Vectors that only advise a classifier can be coarser than those that decide."""
    if isinstance(member, Classifier):
        return _classifier(member, model, grain, stride)
    if isinstance(member, Pretrained):
        return replace(member, items=_directions(member.items, member.encoded, grain / 2))
    assert isinstance(member, VectorModel | OutsideVectors)
    grain = grain if classifiers(model.members) else grain / 4
    member = replace(member, items=_directions(member.items, _voters(model), grain))
    return _vector_model(member, grain) if isinstance(member, VectorModel) else member


def _items(items: Items) -> Items:
    """With no ids, and only the hashes of texts that were filed in several ways."""
    hashes, twins = np.zeros_like(items.hashes), items.twins[1].values
    hashes[twins] = items.hashes[twins]
    return Items(categories=items.categories, weights=items.weights, hashes=hashes)


def _voters(model: Trained) -> Bool[np.ndarray, " items"]:
    """The items that a prediction can look at."""
    own, voters = model.items.by_category, np.zeros(len(model.items), bool)
    latest = own.lengths[own.rows] - own.positions <= SEARCHED
    voters[own.values[latest] if classifiers(model.members) else own.values] = True
    return voters


def _directions(items: Directions, kept: Bool[np.ndarray, " items"], step: float) -> Directions:
    """Each vector in steps of so many times the root mean square of its numbers."""
    codes, scales = np.zeros_like(items.codes), np.zeros_like(items.scales)
    for rows in np.array_split(np.flatnonzero(kept), len(kept) // 2**16 + 1):
        levels = np.rint(items.vectors(rows) * (codes.shape[1] ** 0.5 / step)).clip(-127, 127)
        codes[rows], scales[rows] = levels, inverse_lengths(levels)
    return Directions(codes, _significant(scales, 8))


def _vector_model(member: VectorModel, grain: float) -> VectorModel:
    """A sum of rows needs one table, in which common words are finer. A fit needs them all."""
    tables = member.tables
    if member.fitted:
        dense = member.design.tables_of("dense")
        tables = {n: t if n in dense else _coarse(t, grain / 2) for n, t in tables.items()}
    else:
        name = "offsets" if "offsets" in tables else "word"
        finer = member.vocabulary.counts.clip(1, 256)[:, None].astype(np.float32) ** 0.25
        tables = {name: _coarse(tables[name], 1.4 * grain / finer)}
    return replace(
        member,
        vocabulary=Vocabulary(hashes=member.vocabulary.hashes),
        idf=_significant(member.idf, 6),
        tables=tables,
        whitening=None if member.whitening is None else _significant(member.whitening, 8),
        entities=[],
        item_rows={},
    )


def _classifier(member: Classifier, model: Trained, grain: float, stride: int) -> Classifier:
    """The features are numbered in the order of their keys, so that no ids need be stored."""
    features, profiles = member.features, member.profiles
    own, sizes = profiles.features, model.categories.counts[profiles.features.rows]
    # The more rows have a feature, the more an error in it costs. No profile has the rarest.
    rows = np.maximum(np.bincount(own.values, sizes * profiles.shares, len(features)), 0.4)
    exponents = _exponents(0.3 * grain / rows[features.ids] ** 0.25)
    number = np.argsort(features.ids).astype(np.int32)
    read = model.advisers.profiled is member
    return replace(
        member,
        vocabulary=Vocabulary(),
        features=replace(
            features,
            ids=np.arange(len(features), dtype=np.int32),
            weights=_significant(features.weights, 5),
        ),
        table=np.zeros((0, 0), np.float16),
        mixtures=_mixtures(member, features.ids[::stride], exponents[::stride]),
        accumulators=np.zeros(0, np.float32),
        profiles=_profiles(profiles, number, grain) if read else Profiles(),
    )


def _profiles(profiles: Profiles, number: Int[np.ndarray, " features"], grain: float) -> Profiles:
    """Only each category's mean is read, and its small entries count for little."""
    own, means = profiles.features, profiles.shares.astype(np.float32) * profiles.values
    kept = means > 0.007 * grain * np.sqrt(np.bincount(own.rows, means**2))[own.rows]
    values = _significant(means[kept], 2).astype(np.float16)
    return Profiles(own.keep(kept).renumber(number), np.ones_like(values), values)


def _mixtures(
    member: Classifier, ids: Int[np.ndarray, " features"], exponents: Int[np.ndarray, " features"]
) -> Mixtures:
    """By matching pursuit: take off each row the codes that are most like it, while that pays.
    A rare feature's row is mostly the code of one category."""
    codes = member.every_code
    squares = np.maximum(np.square(codes).sum(1), 1e-30)

    def pursue(features: Int[np.ndarray, " some"]) -> tuple[np.ndarray, ...]:
        rest = member.table[ids[features]].astype(np.float32)
        rest, found = np.ldexp(rest, -exponents[features, None]), []
        while len(features):
            best, likeness = highest(np.abs(rest @ codes.T), min(CANDIDATES, len(codes)))
            again = np.zeros(len(features), bool)
            for own, first in zip(best.T, likeness.T, strict=True):
                rows = np.flatnonzero(first > WORTH * squares[own])
                amounts = np.einsum("rd,rd->r", rest[rows], codes[own[rows]]) / squares[own[rows]]
                # A code that was only like those before it is left for the next search.
                kept = np.abs(amounts) > np.maximum(WORTH, 0.8 * first[rows] / squares[own[rows]])
                rows, levels = rows[kept], amounts[kept].round().clip(-127, 127)
                rest[rows] -= levels[:, None] * codes[own[rows]]
                found.append((features[rows], own[rows], levels))
                again[rows] = True
            features, rest = features[again], rest[again]
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    parts = np.array_split(
        np.arange(len(exponents)), len(exponents) * len(codes) // (8 * CELLS) + 2
    )
    features, best, levels = map(np.concatenate, zip(*in_threads(pursue, parts), strict=True))
    order, lengths = (
        np.argsort(features, kind="stable"),
        np.bincount(features, None, len(exponents)),
    )
    return Mixtures(
        Ragged.from_lengths(best[order].astype(np.int32), lengths),
        levels[order].astype(np.int8),
        exponents,
    )


def _coarse(
    table: Float[np.ndarray, "rows dim"], steps: Float[np.ndarray, "rows 1"] | float
) -> Float[np.ndarray, "rows dim"]:
    """Each row in steps of about so many times the root mean square of its numbers."""
    wide = table.astype(np.float32)
    spread = np.square(wide).mean(1, keepdims=True) ** 0.5 + 1e-12
    powers = np.ldexp(np.float32(1), _exponents(spread * steps))
    return _rounded(wide, powers).astype(table.dtype)


def _exponents(steps: Float[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
    """Of the nearest powers of two."""
    return np.log2(steps).round().astype(np.int8)


def _rounded(
    values: Float[np.ndarray, "*shape"], step: np.ndarray | float
) -> Float[np.ndarray, "*shape"]:
    """To whole multiples of a power of two, whose last bytes are zero. So is the sign of 0."""
    return np.rint(values / step) * step + 0


def _significant(values: Float[np.ndarray, "*shape"], bits: int) -> Float[np.ndarray, "*shape"]:
    fractions, exponents = np.frexp(values)
    return np.ldexp(_rounded(fractions, 2**-bits), exponents)
