import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from core.own import ANCESTORS, ATTENTION
from planted_data import planted

import catvec_jax
from catvec_jax import CatvecError, Custom, core
from catvec_jax.storage import folder as storage
from catvec_jax.storage.format import VERSION

TEXTS, LABELS = planted()
RELEASED = Path(__file__).parents[1] / "released"


def test_a_loaded_model_answers_as_before(model, saved):
    loaded = catvec_jax.load(saved)
    assert loaded.predict(TEXTS, top=3, precision=0.9) == model.predict(TEXTS, top=3, precision=0.9)
    assert repr(loaded) == "Model(classifier + cv-dbow-neg, 320 items, 8 categories)"


def test_no_training_text_is_saved(saved):
    everything = b"".join(file.read_bytes() for file in saved.iterdir())
    assert TEXTS[0].split()[0].encode() in everything
    assert not any(" ".join(text.split()[:2]).encode() in everything for text in TEXTS)


def test_predicting_needs_no_jax(saved):
    script = "import sys, catvec_jax; catvec_jax.load(sys.argv[1]).predict('a')"
    script += "; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, saved], text=True) == "False\n"


def test_saving_replaces_only_a_model(model, saved, tmp_path):
    (saved / "notes.txt").write_text("mine")
    model.with_items(np.arange(100)).save(saved)
    assert len(catvec_jax.load(saved).items) == 100
    assert len(list(saved.iterdir())) == 3
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "model.json").write_text("{}")
    for place in (tmp_path / "other", saved / "notes.txt", saved / "notes.txt" / "m"):
        with pytest.raises(CatvecError, match="Choose another name"):
            model.save(place)
    assert (saved / "notes.txt").read_text() == "mine"
    assert (tmp_path / "other" / "model.json").read_text() == "{}"


@pytest.mark.parametrize("failing", [(storage, "save_file"), (Path, "write_text")])
def test_a_full_disk_leaves_the_previous_model_whole(model, saved, monkeypatch, failing):
    def full(*arguments, **_):
        next(a for a in arguments if isinstance(a, Path)).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {file: file.read_bytes() for file in saved.iterdir()}
    monkeypatch.setattr(*failing, full)
    with pytest.raises(CatvecError, match="No space left"):
        model.with_items(np.arange(100)).save(saved)
    assert {file: file.read_bytes() for file in saved.iterdir()} == before


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("*.json", lambda data: data[:-100], "model.json is cut off"),
        ("*.json", lambda data: data.replace(b"kind 1", b"kind 9"), "model.json .*checksum"),
        ("*.json", lambda data: data.replace(b'"version": 2', b'"version": 3'), "version 3"),
        ("*.json", lambda data: b"[" * 10**6, "model.json is cut off"),
        ("*.safetensors", lambda data: data[:-100], "safetensors is cut off"),
        ("*.safetensors", lambda data: data[:-9] + b"x" + data[-8:], "safetensors .*checksum"),
    ],
)
def test_damaged_files_are_refused_by_name(saved, pattern, damage, message):
    (file,) = saved.glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(CatvecError, match=message):
        catvec_jax.load(saved)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_released_format_opens_whole(version):
    """Never regenerate these files: they stand for models that users have."""
    model = catvec_jax.load(RELEASED / f"format-{version}")
    expected = json.loads((RELEASED / f"format-{version}.json").read_text(encoding="utf-8"))
    predictions = model.predict(expected["texts"])
    assert [p.category for p in predictions] == expected["categories"]
    np.testing.assert_allclose(
        [p.confidence for p in predictions], expected["confidence"], atol=0.01
    )
    np.testing.assert_allclose(model.embed(expected["texts"]), expected["vectors"], atol=0.01)
    assert model.update(["quite new words"], ["New"]).predict("new words")[0].category == "New"


def test_a_released_shrunk_model_opens():
    """It was made from `format-2`."""
    expected = json.loads((RELEASED / "format-2.json").read_text(encoding="utf-8"))
    predictions = catvec_jax.load(RELEASED / "format-2-shrunk").predict(expected["texts"])
    assert [p.category for p in predictions] == expected["categories"]


def doubled(take, batch, config):
    task = core.MODELS["cv-dbow"](take, batch, config)
    return task._replace(hidden=2 * task.hidden)


def halved(take, task, batch, config):
    return core.OUTPUTS["neg"](take, task, batch, config) / 2


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("format-1-own", [Custom("m", doubled, halved)]),
        ("format-2-own", [Custom("attention", ATTENTION), Custom("ancestors", ANCESTORS)]),
    ],
)
def test_a_released_model_takes_back_its_users_functions(name, members):
    model = catvec_jax.load(RELEASED / name, members)
    expected = json.loads((RELEASED / f"{name}.json").read_text(encoding="utf-8"))
    assert [p.category for p in model.predict(expected["texts"])] == expected["categories"]
    np.testing.assert_allclose(model.embed(expected["texts"]), expected["vectors"], atol=0.01)


def test_a_released_checkpoint_resumes(tmp_path):
    """Never regenerate this file either. It was saved late in the eleventh epoch."""
    epochs, folder = [], shutil.copytree(RELEASED / "checkpoint-1", tmp_path / "checkpoints")
    control = catvec_jax.Control(on_epoch=epochs.append, checkpoints=folder, resume=True)
    options = {"model": "cv-dbow-neg", "dim": 8, "epochs": 12, "validation": 0}
    model = catvec_jax.train(TEXTS, LABELS, control=control, **options)
    assert [epoch.epoch for epoch in epochs] == [11, 12]
    assert model.history[0][-1] == pytest.approx(model.history[0][9], rel=0.03)
    assert model.evaluate(*planted(80, seed=1)).accuracy > 0.9
