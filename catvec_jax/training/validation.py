"""Held-out rows settle stopping, the vote and calibration, and are then learnt too."""

import logging
from dataclasses import replace
from typing import cast

import numpy as np
from jaxtyping import Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.inference.blend import Blend
from catvec_jax.inference.calibration import Calibration, HeldOut
from catvec_jax.inference.ranking import Rule, classifiers
from catvec_jax.inference.trained import Trained
from catvec_jax.members.names import titles
from catvec_jax.settings import Settings
from catvec_jax.text.corpus import Corpus
from catvec_jax.text.split import folds
from catvec_jax.training.blending import Part, fit_blend
from catvec_jax.training.columns import weigh_columns
from catvec_jax.training.configs import classifies, member_configs
from catvec_jax.training.members import LARGE, train_members
from catvec_jax.training.stage import Labelled, Stage
from catvec_jax.training.vector_plan import has_closed_form

log = logging.getLogger(__name__)

WANTED, MOST = 2_000, 10_000
"""Held-out rows. Folds are added until there are 2,000, and one fold has at most 10,000."""
MOSTLY_ALONE, ALONE_EPOCHS = 0.8, 40
"""Where this share of the rows are alone in their category, none is held out. Such rows take
this many epochs."""
REFIT_BELOW = 20_000
"""Fewer rows are trained again, all together. More learn the held-out ones as an update."""
CLEAR_LEAD = 6.0
ENOUGH = 100
"""Fresh rows from which an update calibrates a model that could hold none out before."""


def train_validated(run: Stage) -> Trained:
    """A calibrated model of every row."""
    corpus, (encodings, rules) = run.corpus, _options(run.settings)
    alone = 0 if corpus.as_released else _share_alone(corpus.categories)
    # Held-out rows cannot tell when a row that is alone in its category has been learnt.
    epochs = round(ALONE_EPOCHS * alone) if alone > 0.25 and len(corpus) < 10**5 else None
    wanted = 1 if run.settings.finetune else WANTED  # one fold, whose encoder is trained on
    blended = run.model.blend or _blend_may_help(run)
    splits = [] if alone > MOSTLY_ALONE else plan_folds(corpus, run.settings, wanted)
    if not splits:
        model = train_members(replace(run, encodings=encodings[:1], epochs=epochs))[0]
        model = replace(model, rule=rules[0], blend=_unfitted_blend(model) if blended else None)
        return replace(model, calibration=_unvalidated(model, run.settings))
    if corpus.reader.columns:
        run = replace(run, column_weights=weigh_columns(_fold(run, *splits[0])))
        if not all(run.columns):  # the vectors read even a column that is no help
            rules = [*rules, replace(rules[0], weight=0.0)]
    results, models, asked = [], [], []
    run = replace(run, capacities={}) if len(corpus.store) < LARGE else run
    for number, (rest, held) in enumerate(splits, 1):
        fold = replace(_fold(run, rest, held), name=f"fold {number}")
        labelled = cast(Labelled, fold.held_out)
        models = train_members(replace(fold, encodings=encodings, epochs=epochs))
        epochs = settled_epochs(models[0])
        depth = models[0].advisers.depth if blended else 1
        ranked = (model.first_rankings(labelled.texts, rules, depth) for model in models)
        results.append([HeldOut(ranking, labelled.truth) for some in ranked for ranking in some])
        if blended:
            asked.append((models[0].advisers, labelled.texts))
    if pretrained := models[0].pretrained:
        run = replace(run, encoder=pretrained.encoder)
    best, held_out = HeldOut.best(results, smooth=bool(classifiers(models[0].members)))
    (kind, rule), blend = divmod(best, len(rules)), None
    if blended:
        parts = [
            Part(advisers, texts, trials[best])
            for (advisers, texts), trials in zip(asked, results, strict=True)
        ]
        blend, held_out = fit_blend(parts, models[0].several)
    if len(splits) == 1 and len(corpus) >= REFIT_BELOW and run.settings.departs:
        last = replace(run, name="update", model=models[kind], corpus=corpus.take(held), epochs=2)
    else:
        last = replace(run, encodings=(encodings[kind],), epochs=epochs)
    model = train_members(last)[0]
    calibration = Calibration.fit(held_out, model.several)
    return replace(model, rule=rules[rule], blend=blend, calibration=calibration)


def _blend_may_help(run: Stage) -> bool:
    """Without being asked for, names are used beside a classifier, if any says something.

    With several categories a row, the blend has more than names to give.
    """
    several = (run.corpus.categories.lengths > 1).any()
    return (
        run.beside_classifier
        and run.settings.departs
        and bool(several or any(map(any, titles(run.model.categories))))
    )


def _unfitted_blend(model: Trained) -> Blend:
    """With many rows, names seldom overturn a clear lead."""
    many = len(model.items) >= WANTED and not model.several
    return model.blend or Blend(gate=CLEAR_LEAD if many else None)


def _fold(run: Stage, rest: Int[np.ndarray, " rest"], held: Int[np.ndarray, " held"]) -> Stage:
    labelled = held_out_rows(run.corpus, held, run.model)
    return replace(run, corpus=run.corpus.take(rest), held_out=labelled)


def update_validated(run: Stage, fresh: Int[np.ndarray, " fresh"]) -> Trained:
    """The model with the corpus learnt, and its calibration brought up to date.

    `fresh` rows, which it has not seen before, are held out in turn. They join the old held-out
    rows in proportion to their number.
    """
    model, corpus, old = run.model, run.corpus, run.model.calibration.held_out
    share = len(fresh) / (len(corpus) + len(model.items))
    wanted = min(int(share * len(old or ())), WANTED)
    if old is None and model.calibration.unsupported and model.blend and len(fresh) >= ENOUGH:
        wanted = WANTED
    splits = plan_folds(corpus.take(fresh), run.settings, wanted) if wanted >= 20 else []
    parts = []
    for number, (_, held) in enumerate(splits, 1):
        labelled = held_out_rows(corpus, fresh[held], model)
        rest = corpus.take(np.setdiff1d(np.arange(len(corpus)), fresh[held]))
        partial = train_members(replace(run, name=f"fold {number}", corpus=rest))[0]
        parts.append(HeldOut(partial.rank(labelled.texts), labelled.truth))
    updated = train_members(replace(run, name="update"))[0]
    if not parts:
        return updated
    if old is None:
        return replace(
            updated, calibration=Calibration.fit(HeldOut.concatenate(parts), updated.several)
        )
    new, rng = HeldOut.concatenate(parts), np.random.default_rng(run.settings.seed)
    total = min(len(new) / share, len(old) / max(1 - share, 1e-9), MOST)
    samples = (
        part.take(rng.permutation(len(part))[: round(total * weight)])
        for part, weight in ((old, 1 - share), (new, share))
    )
    mixed = HeldOut.concatenate(list(samples))
    return replace(updated, calibration=Calibration.fit(mixed, updated.several))


def _share_alone(named: Ragged) -> float:
    """The share of the labelled rows that are the only one of their categories."""
    accompanied = named.keep(np.bincount(named.values)[named.values] > 1).lengths > 0
    return 1 - accompanied.sum() / np.count_nonzero(named.lengths) if len(named.values) else 0


def _unvalidated(model: Trained, settings: Settings) -> Calibration:
    """Fixed, modest confidences, for a model whose rows could not be held out."""
    if not settings.departs and settings.validation == 0:
        return Calibration.modest("the thesis's method holds no rows out")
    if settings.validation == 0 or not len(model.items.labelled):
        return Calibration()
    cause = "its rows were too few or too alike to hold any out"
    if settings.tables is not None and settings.validation is None:
        cause = "its first tables may have seen any row that could be held out"
    elif _share_alone(model.items.categories) > MOSTLY_ALONE:
        cause = "most of its categories have one row, so none could be held out"
    log.warning("Confidences are rough, since %s.", cause)
    return Calibration.modest(cause, model.blend is not None)


def settled_epochs(model: Trained) -> int | None:
    """Where early stopping ended the classifier's training, if there is one."""
    return max((member.epochs for member in classifiers(model.members)), default=None)


def plan_folds(
    corpus: Corpus, settings: Settings, wanted: int
) -> list[tuple[Int[np.ndarray, " _rest"], Int[np.ndarray, " _held"]]]:
    """The rows to train on and the rows to hold out, for each fold."""
    labelled = corpus.categories.lengths > 0
    count, fraction = int(labelled.sum()), settings.validation
    if fraction == 0 or count < 2 or (fraction is None and settings.tables is not None):
        return []
    if fraction is None:
        fraction = 0.2 if count < REFIT_BELOW else min(0.1, MOST / count)
    number = int(min(np.ceil(wanted / (fraction * count) - 0.05), round(1 / fraction), 10))
    groups, splits = corpus.groups(), []
    for rows in folds(groups[labelled], fraction, max(number, 1), settings.seed):
        held = np.isin(groups, groups[labelled][rows])
        splits.append((np.flatnonzero(~held), np.flatnonzero(held)))
    return splits


def held_out_rows(corpus: Corpus, rows: Int[np.ndarray, " rows"], model: Trained) -> Labelled:
    """The texts and true categories of at most twice `MOST` of some rows."""
    rows = rows[corpus.categories.lengths[rows] > 0]
    rows = rows[:: -(-len(rows) // (2 * MOST))]
    return Labelled(corpus.texts(rows), corpus.category_ids(model.categories).take(rows))


def _options(settings: Settings) -> tuple[tuple[bool, ...], list[Rule]]:
    """The item vectors and the rules that validation chooses from. The first is the fallback."""
    configs = [config for config in member_configs(settings) if config]
    beside = any(map(classifies, configs))
    rules = Rule.options(beside, settings.neighbours)
    if beside:
        return (True,), rules
    if settings.neighbours == 1 or not any(has_closed_form(one, settings) for one in configs):
        return (False,), rules
    return (True, False), rules
