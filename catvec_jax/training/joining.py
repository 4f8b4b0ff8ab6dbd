"""A joint model from models that were trained apart (3.3.4)."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.inference.calibration import Calibration, HeldOut
from catvec_jax.inference.ranking import Rule, classifiers
from catvec_jax.model import Model


def join(
    models: Sequence[Model | Path | str],
    calibrate: Any = None,
    categories: Any = None,
    *,
    langs: Iterable[str] | str | None = None,
) -> Model:
    """One model with the members of several that were trained on the same rows.

    Args:
        calibrate: Labelled rows that none of them has seen, as for `Model.evaluate`. They choose
            the vote and calibrate the confidence, and are not learnt. Without them, confidences
            are only shares of the vote or of the softmax.
    """
    loaded = [model if isinstance(model, Model) else Model.load(model) for model in models]
    if len(loaded) < 2:
        raise CatvecError(f"Joining needs two models or more, and {len(loaded)} was given.")
    first = loaded[0]
    aligned = [_aligned(model, first, number) for number, model in enumerate(loaded, 1)]
    members = [member for model in aligned for member in model.members]
    encoders = {name: encode for m in loaded for name, encode in m.reader.encoders.items()}
    beside = bool(classifiers(members))
    joint = replace(
        first,
        members=members,
        reader=replace(first.reader, encoders=encoders),
        rule=Rule() if beside else first.rule,
        calibration=Calibration(),
        origin={at: source for model in loaded for at, source in (model.origin or {}).items()},
        history=[losses for model in loaded for losses in model.history],
        summary=replace(first.summary, validation_accuracy=None),
    )
    if calibrate is None:
        return joint
    rules, parts = Rule.options(beside, first.options["neighbours"]), []
    for records in joint.read(calibrate, categories, langs=langs, labelled=True):
        ids = [joint.categories.ids(row) for row in joint.reader.labels(records, joint.categories)]
        rows = np.flatnonzero([len(row) and row.min() >= 0 for row in ids])
        if len(rows):
            truth = Ragged.from_lists([ids[row].tolist() for row in rows])
            rankings = joint.rankings(joint.reader.texts(records).take(rows), rules)
            parts.append([HeldOut(ranking, truth) for ranking in rankings])
    if not parts:
        raise CatvecError(
            "No row to calibrate on has one of the models' categories. Check the data."
        )
    best, held_out = HeldOut.best(parts, beside)
    summary = replace(joint.summary, validation_accuracy=held_out.accuracy)
    calibration = Calibration.fit(held_out, joint.several)
    return replace(joint, rule=rules[best], calibration=calibration, summary=summary)


def _aligned(model: Model, first: Model, number: int) -> Model:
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
    return replace(model, members=[member.with_categories(category) for member in model.members])
