"""A joint model from models that were trained apart (3.3.4)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.records import Records
from catvec_jax.inference.blend import Blend
from catvec_jax.inference.calibration import Calibration, HeldOut
from catvec_jax.inference.ranking import Rule, classifiers
from catvec_jax.inference.trained import Trained
from catvec_jax.training.blending import Part, fit_blend
from catvec_jax.version import __version__


def join(loaded: Sequence[Trained]) -> Trained:
    """See `catvec_jax.join`."""
    if len(loaded) < 2:
        raise CatvecError(f"Joining needs two models or more, and {len(loaded)} was given.")
    for model in loaded:
        model.require_whole("join")
    first = loaded[0]
    aligned = [_aligned(model, first, number) for number, model in enumerate(loaded, 1)]
    pretrained = [model.pretrained for model in aligned if model.pretrained]
    if pretrained[1:]:
        raise CatvecError(
            "Several of the models have a pretrained encoder, and a model can have one."
        )
    members = [*(member for model in aligned for member in model.first_members), *pretrained]
    losses = [
        (m is model.pretrained, own)
        for model in loaded
        for m, own in zip(model.members, model.history, strict=False)
    ]
    encoders = {name: encode for m in loaded for name, encode in m.reader.encoders.items()}
    beside = bool(classifiers(members))
    # Raw logits, and a single voter, would claim certainty. The shares of several voters do not.
    return replace(
        first,
        members=members,
        release=__version__,
        reader=replace(
            first.reader,
            encoders=encoders,
            columns=max(m.reader.columns for m in loaded),
            keeps_originals=bool(pretrained),
        ),
        blend=Blend() if any(model.blend for model in loaded) else None,
        rule=Rule() if beside else first.rule,
        calibration=Calibration.modest() if beside or first.rule.neighbours == 1 else Calibration(),
        origin={at: source for model in loaded for at, source in (model.origin or {}).items()},
        history=[own for _, own in sorted(losses, key=lambda pair: pair[0])],
        summary=replace(first.summary, validation_accuracy=None),
    )


def calibrated(joint: Trained, blocks: Iterable[Records]) -> Trained:
    """With the vote and the confidence that suit these rows."""
    beside = bool(classifiers(joint.members))
    rules, parts, read = Rule.options(beside, joint.options["neighbours"]), [], []
    for records in blocks:
        ids = [joint.categories.ids(row) for row in joint.reader.labels(records, joint.categories)]
        rows = np.flatnonzero([len(row) and row.min() >= 0 for row in ids])
        if len(rows):
            truth = Ragged.from_lists([ids[row].tolist() for row in rows])
            rankings = joint.first_rankings(
                texts := joint.reader.texts(records).take(rows),
                rules,
                joint.advisers.depth if joint.blend else 1,
            )
            read.append(texts)
            parts.append([HeldOut(ranking, truth) for ranking in rankings])
    if not parts:
        raise CatvecError(
            "No row to calibrate on has one of the models' categories. Check the data."
        )
    best, held_out = HeldOut.best(parts, beside)
    if joint.blend:
        asked = [
            Part(joint.advisers, t, trials[best]) for t, trials in zip(read, parts, strict=True)
        ]
        blend, held_out = fit_blend(asked, joint.several)
        joint = replace(joint, blend=blend)
    summary = replace(joint.summary, validation_accuracy=held_out.accuracy)
    calibration = Calibration.fit(held_out, joint.several)
    return replace(joint, rule=rules[best], calibration=calibration, summary=summary)


def _aligned(model: Trained, first: Trained, number: int) -> Trained:
    """`model` with its items and categories in the order of `first`."""
    if len({(r.tokenizer, r.langs, r.edition) for r in (model.reader, first.reader)}) > 1:
        raise CatvecError(
            f"Model {number} differs from model 1 in tokeniser, languages or spelling rules. "
            "Train them alike, with one release."
        )
    order, wanted = (np.argsort(m.items.ids, kind="stable") for m in (model, first))
    category = model.categories.ids(first.categories.labels)
    same = np.array_equal(model.items.ids[order], first.items.ids[wanted])
    if not same or len(model.categories) != len(category) or (category < 0).any():
        raise CatvecError(
            f"Model {number} ({model}) was not trained on the rows and categories of model 1 "
            f"({first}). Train them on the same data, with the same ids."
        )
    if not np.array_equal(model.items.ids, first.items.ids):
        model = model.with_items(order[np.argsort(wanted)])
    learnt = np.count_nonzero(first.categories.counts)
    return model.with_categories(category[:learnt], category[learnt:])
