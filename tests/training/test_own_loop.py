"""Between text, the core and a `Model`, on public names."""

from functools import partial

import jax
import numpy as np
import pytest
from planted_data import label, planted, topic

import catvec_jax
from catvec_jax import CatvecClassifier, CatvecError, Model, core
from catvec_jax.members.arrays import unit

TEXTS, LABELS = planted()
NEW, TRUTH = planted(80, seed=1)
QUICK = {"dim": 16, "validation": 0}


def loop(data, config, rate, epochs, **options):
    key, optimizer = jax.random.key(0), core.row_adagrad(rate)
    state = core.init_state(
        jax.jit(core.init, static_argnums=(1, 2))(key, config, data.sizes), optimizer
    )
    run = jax.jit(partial(core.run, core.make_step(config, optimizer), config=config))
    for chunks, scales in core.batches(data, config, epochs, **options):
        state, _ = run(state, key, chunks, scales, data.noise)
    return state.params


@pytest.fixture(scope="module")
def vectors():
    return catvec_jax.train(TEXTS, LABELS, model="cv-dbow-neg", neighbours=1, **QUICK)


@pytest.mark.parametrize("names", [("cv-dbow", "hs"), ("ev-dm", "neg"), ("classifier", "softmax")])
def test_ones_own_tables_make_a_whole_model(names, tmp_path):
    data = catvec_jax.encode(TEXTS, LABELS, features=names[0] == "classifier")
    config = core.Config(*names, dim=24, empty_windows=True, shared=(1, 16))
    params = loop(data, config, 1.0, 30)
    held = planted(200, seed=5)
    Model.from_tables(params, data, config, calibrate=held[0], categories=held[1]).save(
        tmp_path / "m"
    )
    model = catvec_jax.load(tmp_path / "m")
    assert model.evaluate(NEW, TRUTH, precision=0.9).at_precision.leaf_coverage > 0.9
    assert model.tables().keys() == params.keys()
    for name, table in model.tables().items():
        np.testing.assert_allclose(table, params[name], rtol=1e-3, atol=1e-4)
    updated = model.update(*planted(320, range(8, 10), seed=2))
    assert updated.evaluate(*planted(100, range(10), seed=3)).accuracy >= 0.85


def test_batches_hold_each_word_once_an_epoch_at_a_falling_scale():
    data = catvec_jax.encode(TEXTS, LABELS)
    batches = core.batches(data, core.Config("cv-dm"), 3)
    counts, every = np.zeros(data.sizes.words), []
    for chunks, scales in batches:
        np.add.at(counts, chunks.words[chunks.weights > 0], 1)
        every += scales[scales > 0].tolist()
    assert counts[data.words.index(topic(0)[0])] == 3 * " ".join(TEXTS).count(topic(0)[0])
    np.testing.assert_array_equal(counts, 3 * data.counts)
    assert every[0] == 1 and every[-1] < 0.05 and (np.diff(every) < 0).all()
    np.testing.assert_array_equal(next(iter(batches))[0].words, next(iter(batches))[0].words)
    _, scales = next(iter(core.batches(data, core.Config(), 3, cooldown=0)))
    assert set(scales.tolist()) <= {0, 1}
    with pytest.raises(ValueError, match="features=True"):
        core.batches(data, core.Config("classifier", "softmax"))


def test_a_models_tables_give_it_back_whatever_the_order_of_the_rows(vectors):
    ids = vectors.items.ids.tolist()
    data = catvec_jax.encode(TEXTS[::-1], LABELS[::-1], ids=ids[::-1], neighbours=1)
    config = core.Config("cv-dbow", dim=16)
    again = Model.from_tables(vectors.tables(), data, config)
    np.testing.assert_allclose(again.embed(NEW), vectors.embed(NEW), atol=0.02)
    assert again.predict(NEW, precision=0.5)[0].category is None  # nothing was held out

    tables = vectors.tables()
    params = tables.for_data(data, config)
    np.testing.assert_array_equal(params["entity"], tables["entity"][::-1])
    word = topic(2)[0]
    own = tables["output"][tables.rows["output"].index(word)]
    np.testing.assert_array_equal(params["output"][data.words.index(word)], own)
    assert jax.jit(lambda given: given["category"].sum())(tables) == pytest.approx(
        tables["category"].sum(), abs=1e-3
    )


@pytest.mark.parametrize("name", ["cv-dbow-neg", "classifier"])
def test_training_starts_from_tables_by_what_their_rows_stand_for(name):
    first = catvec_jax.train(TEXTS, LABELS, model=name, **QUICK)
    other = planted(64, [7, 5, 3, 9], seed=4)
    still = {"model": name, "dim": 16, "rate": 1e-9, "epochs": 1}
    second = catvec_jax.train(*other, tables=first.tables(), **still)
    table = "category" if name != "classifier" else "output"
    old, new = first.tables(), second.tables()
    assert new.rows[table] == [label(n) for n in (3, 5, 7, 9)]
    np.testing.assert_allclose(new[table][:3], old[table][[3, 5, 7]], atol=1e-3)
    assert np.abs(old[table] - new[table][3]).max(1).min() > 0.1
    assert second.evaluate(*planted(60, [3, 5, 7], seed=6)).accuracy >= 0.9
    assert "first tables" in second.calibration.unsupported


def test_plain_arrays_have_the_ids_of_encode_in_every_fold():
    data = catvec_jax.encode(TEXTS, LABELS)
    output = np.random.default_rng(0).normal(size=(data.sizes.words, 16))
    options = {"model": "cv-dbow", "dim": 16, "rate": 1e-9, "epochs": 1, "validation": 0.5}
    model = catvec_jax.train(TEXTS, LABELS, tables={"output": output}, **options)
    np.testing.assert_allclose(model.tables()["output"], output, atol=3e-3)


def test_tables_that_do_not_fit_are_named(vectors, model):
    data, config, tables = catvec_jax.encode(TEXTS, LABELS), core.Config(dim=16), vectors.tables()
    plain = dict(tables)
    for given, message in [
        (plain | {"output": plain["output"][:-1]}, r"'output' has the shape \(135, 16\)"),
        (tables | {"output": plain["output"][:, :8]}, r"needs \(136, 16\)"),
        (tables | {"word": plain["output"]}, "'word'"),
        (tables | {"entity": plain["entity"] * np.nan}, "NaN"),
        ({"output": plain["output"]}, "'category' is missing"),
    ]:
        with pytest.raises(CatvecError, match=message):
            Model.from_tables(given, data, config)
    with pytest.raises(CatvecError, match="0 of the 80 rows"):
        Model.from_tables(tables, catvec_jax.encode(NEW, TRUTH), config)
    with pytest.raises(CatvecError, match="No member could start"):
        catvec_jax.train(TEXTS, LABELS, model="cbow", tables=model.tables("classifier"))
    with pytest.raises(CatvecError, match="classifier, cv-dbow-neg"):
        model.tables("cbow")


def test_the_thesis_preset_is_the_cores_plain_method(catvec, new_file, tmp_path):
    model = catvec_jax.train(TEXTS, LABELS, preset="thesis", dim=16, epochs=10)
    assert (model.options["optimizer"], model.rule.neighbours) == ("adagrad", 1)
    member, tables = model.members[0], model.tables()
    data, config = catvec_jax.encode(TEXTS, LABELS), core.Config(dim=16, shared=None)
    key, optimizer = jax.random.key(0), core.OPTIMIZERS["adagrad"](0.08)
    sizes = core.Sizes(1024, 1024, 1024, 1024)
    state = core.init_state(core.init(key, config, sizes), optimizer)
    run = jax.jit(partial(core.run, core.make_step(config, optimizer), config=config))
    noise = core.make_noise(np.pad(data.counts, (0, 1024 - len(data.counts))))
    for chunks, scales in core.batches(data, config, 10, cooldown=0):
        state, _ = run(state, key, chunks, scales, noise)
    for name, table in tables.items():
        np.testing.assert_allclose(table, state.params[name][: len(table)], atol=2e-3)

    # Items are entity plus category as they stand, and new texts are fitted.
    items = unit(tables["entity"] + tables["category"][data.categories.values])
    np.testing.assert_allclose(member.items.vectors(np.arange(320)), items, atol=0.01)
    assert member.fitted and member.fit_centre is None and not member.centre.any()
    nearest = (model.embed(NEW) @ items.T).argmax(1)
    assert [one.category for one in model.predict(NEW)] == [LABELS[row] for row in nearest]

    catvec(
        "train", new_file, "-o", tmp_path / "m", "--preset", "thesis", "--dim", 16, "--epochs", 2
    )
    assert catvec_jax.load(tmp_path / "m").options == model.options | {"epochs": 2}
    fitted = CatvecClassifier(preset="thesis", dim=16, epochs=10).fit(TEXTS, LABELS)
    assert fitted.model_.options == model.options


def test_a_classifiers_narrow_tables_are_widened_for_more_categories(model):
    tables, options = model.tables("classifier"), {"model": "classifier", "epochs": 1}
    wider = catvec_jax.train(*planted(320, range(20)), tables=tables, dim=32, **options)
    codes = wider.tables()["output"]
    np.testing.assert_array_equal(codes @ codes.T, np.eye(20))
    with pytest.raises(CatvecError, match="Give the `dim`"):
        catvec_jax.train(TEXTS, LABELS, tables=tables, dim=8, **options)
    with pytest.raises(CatvecError, match="'words'"):
        catvec_jax.train(TEXTS, LABELS, tables={"words": tables["word"]}, **options)


def test_an_update_keeps_the_settings_of_ones_own_config():
    data = catvec_jax.encode(TEXTS, LABELS, features=True, epochs=1)
    config = core.Config("classifier", "softmax", dim=16, margin=2.0)
    model = Model.from_tables(core.init(jax.random.key(0), config, data.sizes), data, config)
    assert model.update(NEW, TRUTH).members[0].design == model.members[0].design


def test_rows_with_one_id_and_one_text_keep_their_own_vectors():
    data, config = catvec_jax.encode(TEXTS * 2, LABELS * 2, ids=TEXTS * 2), core.Config(dim=16)
    shapes, rng = core.table_shapes(config, data.sizes), np.random.default_rng(0)
    params = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    tables = Model.from_tables(params, data, config).tables()
    np.testing.assert_allclose(tables["entity"], params["entity"], atol=3e-3)


def test_mistakes_in_ones_own_loop_are_named(vectors):
    data, config = catvec_jax.encode(TEXTS, LABELS), core.Config(dim=16)
    words = catvec_jax.WordVectors(topic(0), np.ones((12, 16), np.float32))
    for call, message in [
        (partial(catvec_jax.encode, TEXTS, LABELS, dim=64), "`dim`. Your core.Config"),
        (partial(catvec_jax.encode, TEXTS, LABELS, word_vectors=words), "`word_vectors`"),
        (partial(Model.from_tables, vectors.tables(), config, data), "result of encode"),
        (partial(core.batches, TEXTS, config), "result of catvec_jax.encode"),
        (partial(core.batches, data, config, 0), "epochs is 0"),
        (partial(core.batches, data, config, cooldown=-1), "cooldown is -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(CatvecError, match="Both `tables` and `word_vectors`"):
        catvec_jax.train(
            TEXTS, LABELS, model="cv-dbow", tables=vectors.tables(), word_vectors=words
        )
