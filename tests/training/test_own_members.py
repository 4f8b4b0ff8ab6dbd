"""A user's function trains, infers, saves, loads and updates as a built-in one does."""

import pickle
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from core.own import ANCESTORS, ATTENTION, wrapped
from planted_data import label, planted

import catvec_jax
from catvec_jax import CatvecError, Control, Custom, core

TEXTS, LABELS = planted()
NEW, TRUTH = planted(80, seed=1)
MORE = planted(320, range(8, 10), seed=2)
QUICK = {"dim": 16, "validation": 0}


def scaled(function, factor):
    return lambda *arguments: factor * function(*arguments)


GAIN = core.Dense("gain", [], jax.nn.initializers.ones)


def with_gain(take, task, batch, config):
    return core.OUTPUTS["neg"](
        take, task._replace(hidden=take("gain") * task.hidden), batch, config
    )


def arrays(model, folder):
    model.save(folder)
    return next(Path(folder).glob("*.safetensors")).read_bytes()


@pytest.mark.parametrize(
    ("name", "model", "output"),
    [
        ("classifier", "classifier", "softmax"),
        ("cv-dbow-neg", "cv-dbow", "neg"),
        ("ev-dm-neg", "ev-dm", "neg"),
        ("ev-dbow-hs", "ev-dbow", "hs"),
        ("skipgram-neg", "skipgram", "neg"),
    ],
)
def test_a_wrapped_built_in_gives_the_same_bytes(name, model, output, tmp_path):
    own = Custom("mine", wrapped(core.MODELS[model]), wrapped(core.OUTPUTS[output]))
    named, custom = (catvec_jax.train(TEXTS, LABELS, model=m, **QUICK) for m in (name, own))
    assert arrays(custom, tmp_path / "own") == arrays(named, tmp_path / "named")
    loaded = catvec_jax.load(tmp_path / "own", [own])
    np.testing.assert_array_equal(loaded.probabilities(NEW), named.probabilities(NEW))
    expected = arrays(named.update(*MORE), tmp_path / "a")
    assert arrays(loaded.update(*MORE), tmp_path / "b") == expected
    # It equals a built-in one, so it needs no code.
    assert arrays(catvec_jax.load(tmp_path / "own").update(*MORE), tmp_path / "c") == expected


def test_a_wrapped_default_model_is_validated_alike(model):
    members = [
        Custom("a", wrapped(core.MODELS["classifier"])),
        Custom("b", wrapped(core.MODELS["cv-dbow"])),
    ]
    own = catvec_jax.train(TEXTS, LABELS, model=members, ids=list(model.items.ids))
    np.testing.assert_array_equal(own.probabilities(NEW), model.probabilities(NEW))


def test_a_classifier_written_another_way_comes_out_the_same():
    def mine(take, batch, config):
        values = batch.weights * (batch.words != core.PAD)
        owner = jax.nn.one_hot(batch.entity, len(batch.categories))
        hidden = owner.T @ (take("word", batch.words) * values[..., None]).sum(1)
        return core.MODELS["classifier"](take, batch, config)._replace(hidden=hidden[:, None])

    named, own = (
        catvec_jax.train(TEXTS, LABELS, model=m, **QUICK) for m in ("classifier", Custom("x", mine))
    )
    np.testing.assert_allclose(own.embed(NEW), named.embed(NEW), atol=2e-3)


def test_a_classifier_learns_by_the_users_loss():
    def backwards(take, task, batch, config):
        others = task._replace(
            targets=jax.numpy.where(task.targets < 8, 7 - task.targets, core.PAD)
        )
        return core.OUTPUTS["softmax"](take, others, batch, config)

    model = catvec_jax.train(TEXTS, LABELS, model=Custom("x", "classifier", backwards), **QUICK)
    assert [one.category for one in model.predict(NEW[:8])] == [label(7 - n) for n in range(8)]


@pytest.mark.parametrize(
    "own",
    [
        Custom("x", ANCESTORS),
        Custom("x", ANCESTORS, core.Output(with_gain, dense=[GAIN])),
        Custom("x", ATTENTION),
        Custom("x", "classifier", core.Output(core.OUTPUTS["softmax"].function, tables=[
            core.Table("output", "categories")
        ])),
    ],
    ids=["ancestors", "dense in the loss", "attention", "learnt codes"],
)  # fmt: skip
def test_declared_parameters_are_learnt_saved_and_updated(own, tmp_path):
    model = catvec_jax.train(TEXTS, LABELS, model=own, dim=32, validation=0, epochs=20)
    assert model.evaluate(NEW, TRUTH).accuracy >= 0.95
    model.save(tmp_path / "m")
    loaded = catvec_jax.load(tmp_path / "m", [own])
    np.testing.assert_array_equal(loaded.embed(NEW), model.embed(NEW))
    np.testing.assert_allclose(loaded.embed(NEW[3])[0], model.embed(NEW)[3], atol=1e-4)
    assert loaded.predict(NEW[0], explain=True)[0].words
    assert loaded.similar(category=label(0), top=1)

    updated = loaded.update(*MORE)
    assert updated.evaluate(*planted(100, range(10), seed=3)).accuracy >= 0.9
    if "node" in model.tables():
        old, new = model.tables(), updated.tables()
        assert new.rows["node"] == [
            *old.rows["node"],
            "group 4",
            "group 4>kind 8",
            "group 4>kind 9",
        ]
        np.testing.assert_array_equal(new["node"][:12], old["node"])


def test_other_functions_are_refused_on_loading(tmp_path):
    loss = scaled(core.OUTPUTS["neg"], 0.5)
    catvec_jax.train(TEXTS, LABELS, model=Custom("x", "cv-dbow", loss), **QUICK).save(
        tmp_path / "m"
    )
    again = Custom("x", wrapped(core.MODELS["cv-dbow"]), scaled(core.OUTPUTS["neg"], 0.5))
    assert catvec_jax.load(tmp_path / "m", [again]).evaluate(NEW, TRUTH).accuracy >= 0.95
    for other in (
        Custom("x", "cv-dbow", scaled(core.OUTPUTS["neg"], 0.51)),
        Custom("x", "ev-dbow", loss),
        Custom("x", ANCESTORS, loss),
    ):
        with pytest.raises(CatvecError, match="another model or loss"):
            catvec_jax.load(tmp_path / "m", [other])


def test_another_function_cannot_stand_in_for_a_built_in_one(saved):
    with pytest.raises(CatvecError, match="another model or loss"):
        catvec_jax.load(
            saved, [Custom("classifier", "classifier", scaled(core.OUTPUTS["softmax"], 2))]
        )


def test_each_table_can_have_its_own_optimiser():
    rules = {"category": optax.sgd(0.0), "entity": "adam"}
    model = catvec_jax.train(TEXTS, LABELS, model="cv-dbow", optimizer=rules, epochs=5, **QUICK)
    lengths = {name: np.linalg.norm(rows, axis=1).max() for name, rows in model.tables().items()}
    assert lengths["category"] < 0.5 < lengths["output"]  # a row starts shorter than 0.5
    with pytest.raises(CatvecError, match="'catgory'"):
        catvec_jax.train(TEXTS, LABELS, optimizer={"catgory": optax.sgd(0.1)})


def test_sgd_for_each_table_is_sgd_for_all():
    rules = dict.fromkeys(("entity", "category", "output"), "sgd")
    each, whole = (
        catvec_jax.train(TEXTS, LABELS, model="cv-dbow", optimizer=one, epochs=1, **QUICK)
        for one in (rules, "sgd")
    )
    np.testing.assert_array_equal(each.embed(NEW), whole.embed(NEW))


def test_a_model_that_has_predicted_can_be_pickled():
    model = catvec_jax.train(TEXTS, LABELS, model=Custom("x", PICKLED), **QUICK)
    expected = model.embed(NEW)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).embed(NEW), expected)


PICKLED = replace(
    ATTENTION,
    dense=[core.Dense("query", ["dim"]), core.Dense("layer", [16, 16]), core.Dense("gain", [])],
)


def test_a_member_that_could_place_no_text_is_refused_before_training():
    with pytest.raises(CatvecError, match="Huffman"):
        catvec_jax.train(TEXTS, LABELS, model=Custom("x", "classifier", "hs"))
    with pytest.raises(CatvecError, match="has a category"):
        catvec_jax.train(TEXTS, model=Custom("x", ANCESTORS))


def changed(name, **changes):
    """A built-in model with functions of its task in place of some of the task's fields."""

    def model(take, batch, config):
        task = core.MODELS[name](take, batch, config)
        return task._replace(**{key: how(task, take, batch) for key, how in changes.items()})

    return model


def test_a_users_word_model_gives_a_text_the_sum_of_its_words():
    own = Custom("x", changed("skipgram", hidden=lambda task, *_: 2 * task.hidden))
    model = catvec_jax.train(TEXTS, LABELS, model=own, **QUICK)
    assert model.evaluate(NEW, TRUTH).accuracy >= 0.95


def test_rows_that_only_the_loss_reads_are_no_part_of_an_items_vector():
    def loss(take, task, batch, config):
        return core.OUTPUTS["neg"](take, task, batch, config) + 0 * take("category", 0).sum()

    far = core.Table("category", "categories", init=jax.nn.initializers.normal(100))
    own = Custom("x", "ev-dbow", core.Output(loss, tables=[far]))
    model = catvec_jax.train(TEXTS, LABELS, model=own, **QUICK)
    assert model.evaluate(NEW, TRUTH).accuracy >= 0.9


def by_strip(take, batch, config):
    targets = batch.categories[batch.entity]
    hidden = take("word", batch.words).sum(1, keepdims=True)
    return core.Task(hidden, targets, 1.0 * (targets != core.PAD)[:, None])


def with_table(name, model):
    def hidden(task, take, batch):
        return task.hidden + take(name, batch.entity % 4).sum()

    return core.Architecture(changed(model, hidden=hidden), tables=[core.Table(name, 4)])


UNWEIGHTED = changed("cv-dbow", weights=lambda task, take, batch: batch.weights[:, None])


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        ([lambda *given: tuple(core.MODELS["cv-dbow"](*given))], {}, "Return a core.Task"),
        ([changed("cv-dbow", weights=lambda task, *_: task.weights[:, 0])], {}, r"\(4, 6\)'\)"),
        (["cv-dbow", lambda take, task, *_: task.weights], {}, "Return one number"),
        (["classifier", lambda take, task, *_: task.hidden.sum()], {}, "never takes `output`"),
        ([by_strip], {}, "one for each text"),
        ([with_table("offsets", "cv-dbow")], {}, "declares 'offsets'"),
        ([with_table("bucket", "cv-dm")], {}, "'bucket' by entity"),
        ([UNWEIGHTED], {"weights": [1, 2] * 160}, "batch.importance"),
        (["classifier"], {"optimizer": {"output": "adam"}}, "no learning table"),
        (["cv-dbow"], {"optimizer": {"entity": optax.adam}}, "optax transformation"),
    ],
)
def test_what_would_train_or_answer_wrongly_is_refused(functions, options, message):
    with pytest.raises(CatvecError, match=message):
        catvec_jax.train(TEXTS, LABELS, model=Custom("x", *functions), **QUICK, **options)


def test_another_function_cannot_resume_a_checkpoint(tmp_path):
    def train(factor, stop=False):
        control = Control(checkpoints=tmp_path, resume=True)
        if stop:
            control = replace(control, on_epoch=lambda epoch: control.stop.set())
        own = Custom("x", "cv-dbow", scaled(core.OUTPUTS["neg"], factor))
        return catvec_jax.train(TEXTS, LABELS, model=own, control=control, **QUICK)

    with pytest.raises(KeyboardInterrupt):
        train(0.5, stop=True)
    with pytest.raises(CatvecError, match="other data or settings"):
        train(0.51)
    assert train(0.5).evaluate(NEW, TRUTH).accuracy >= 0.95


def test_a_bare_function_and_a_stray_member_are_named(saved, caplog):
    with pytest.raises(CatvecError, match="Custom"):
        catvec_jax.train(TEXTS, LABELS, model=ANCESTORS)
    model = catvec_jax.load(saved, [Custom("clasifier")])
    assert "'clasifier'" in caplog.text
    with pytest.raises(CatvecError, match="`categories` is for"):
        catvec_jax.join([model, model], categories=LABELS)
