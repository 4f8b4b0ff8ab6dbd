import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from
from planted_data import label, muddled, planted

import catvec_jax
from catvec_jax import CatvecError
from catvec_jax.analysis import write_report
from catvec_jax.storage.folder import size_of
from catvec_jax.storage.squeezing import squeeze, unsqueeze

RELEASED = Path(__file__).parents[1] / "released"
ASKED = planted(80, seed=1)


def reloaded(model, path):
    model.save(path)
    return catvec_jax.load(path)


def answers(model, texts):
    return np.array([one.category for one in model.predict(texts)])


@given(
    arrays(
        sampled_from(["?", "i1", "i4", "i8", "u8", "f2", "f4"]),
        array_shapes(min_dims=0, min_side=0),
    )
)
def test_packing_loses_nothing(array):
    for own in (array, np.sort(array, axis=None)):
        back = unsqueeze(*squeeze(own))
        assert (back.dtype, back.shape, back.tobytes()) == (own.dtype, own.shape, own.tobytes())


def test_a_tenth_of_the_size_answers_alike(catvec, tmp_path):
    """With more categories than dimensions, so that codes overlap."""
    model = catvec_jax.train(*planted(1500, range(150), purity=0.3))
    texts, labels = planted(1000, range(150), seed=1, purity=0.3)
    model.save(tmp_path / "whole")
    catvec("shrink", tmp_path / "whole", "-o", tmp_path / "small")
    small = catvec_jax.load(tmp_path / "small")
    assert size_of(tmp_path / "small") <= 0.1 * size_of(tmp_path / "whole")
    assert np.mean(answers(small, texts) == answers(model, texts)) > 0.98
    assert small.evaluate(texts, labels).accuracy > model.evaluate(texts, labels).accuracy - 0.005
    assert small.predict(texts) == model.shrink().predict(texts)
    assert small.predict(texts) == pickle.loads(pickle.dumps(small)).predict(texts)


def test_confidence_and_precision_hold(unsure_model, tmp_path):
    rows = muddled(3000, seed=1)
    whole, small = (
        one.evaluate(*rows, precision=0.9)
        for one in (unsure_model, reloaded(unsure_model.shrink(), tmp_path))
    )
    assert small.ece < whole.ece + 0.01
    assert small.at_precision[:3] == pytest.approx(whole.at_precision[:3], abs=0.03)


def test_it_holds_no_id_and_no_word(model, tmp_path):
    model.shrink().save(tmp_path)
    manifest = (tmp_path / "model.json").read_text()
    assert "item7" not in manifest
    assert not any(word in manifest for word in model.vectors("words").keys)


@pytest.mark.parametrize(
    ("task", "attempt"),
    {
        "update": lambda m: m.update(rename={label(0): "x"}),
        "explain": lambda m: m.predict("a", explain=True),
        "embed": lambda m: m.embed("a"),
        "similar": lambda m: m.similar("a"),
        "export": lambda m: m.vectors("words"),
        "tables": lambda m: m.tables(),
        "join": lambda m: catvec_jax.join([m, m]),
        "pick": lambda m: catvec_jax.pick(m, ["a"], 1),
        "report": lambda m: write_report(m, "never.html"),
        "shrink": lambda m: m.shrink(),
    }.items(),
)
def test_what_it_cannot_do_is_refused_by_name(model, task, attempt):
    with pytest.raises(CatvecError, match=f"was shrunk, so `{task}`"):
        attempt(model.shrink())


def test_it_never_replaces_its_source(catvec, saved):
    assert "must not replace" in catvec("shrink", saved, "-o", saved, fails=True)


@pytest.mark.parametrize(
    "kind", ["cv-dbow-neg", "cv-dm-hs", "several", "merged", "tree", "encoder"]
)
def test_every_kind_of_model(kind, model, encoder_folder, tmp_path):
    texts, labels = planted()
    if kind == "several":
        model = catvec_jax.train(texts, [[name, name[:7]] for name in labels], validation=0)
    elif kind == "merged":
        model = model.update(rename={label(1): label(2)})
    elif kind == "tree":
        model = catvec_jax.train(tree=texts[:8])
    elif kind == "encoder":
        model = catvec_jax.train(texts, labels, pretrained=str(encoder_folder), validation=0)
    else:
        model = catvec_jax.train(texts, labels, model=kind, validation=0)
    small = reloaded(model.shrink(), tmp_path)
    whole, ours = ([set(one.categories) for one in m.predict(ASKED[0])] for m in (model, small))
    assert np.mean([a == b != set() for a, b in zip(whole, ours, strict=True)]) > 0.95


def test_a_model_records_the_release_that_last_changed_it(tmp_path):
    old = reloaded(catvec_jax.load(RELEASED / "format-1"), tmp_path)
    assert old.release == "0.1.0"
    renamed = old.update(rename={old.categories.labels[0]: "x"})
    assert old.shrink().release == renamed.release == catvec_jax.__version__
