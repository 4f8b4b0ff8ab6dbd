"""The pretrained member, through everything that a model does."""

import os
import pickle
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from planted_data import COMMON, label, muddled, planted, read_csv, topic, write_csv

import catvec_jax
from catvec_jax import CatvecError, Control
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.training import finetuning, pretrained


def half_of_the_words(rows, half, seed=0, categories=range(8)):
    """Each text has only words from one half of its topic."""
    rng, numbers = (
        np.random.default_rng(seed),
        [categories[n % len(categories)] for n in range(rows)],
    )
    texts = [" ".join([*rng.choice(topic(n)[half::2], 3), *rng.choice(COMMON, 4)]) for n in numbers]
    return texts, list(map(label, numbers))


@pytest.fixture(scope="module")
def frozen(encoder_folder):
    return catvec_jax.train(*half_of_the_words(320, 0), pretrained=encoder_folder)


@pytest.fixture
def encoded(monkeypatch):
    """Every text that an encoder is given."""
    texts, encode = [], Encoder.__call__
    monkeypatch.setattr(
        Encoder, "__call__", lambda self, some: texts.extend(some) or encode(self, some)
    )
    return texts


def test_it_files_words_that_no_row_had(frozen, tmp_path):
    texts, labels = half_of_the_words(80, 1)
    assert catvec_jax.train(*half_of_the_words(320, 0)).evaluate(texts, labels).accuracy < 0.4
    assert frozen.evaluate(texts, labels).accuracy > 0.9
    frozen.save(tmp_path)
    for copy in (catvec_jax.load(tmp_path), pickle.loads(pickle.dumps(frozen))):
        assert copy.predict(texts, top=3) == frozen.predict(texts, top=3)


def test_each_text_is_encoded_once_and_only_doubtful_ones_in_prediction(encoder_folder, encoded):
    texts, labels = muddled(3000, seed=0)
    model = catvec_jax.train(texts, labels, pretrained=encoder_folder)
    assert sorted(text for text in encoded if text) == sorted(set(texts))
    encoded.clear()
    texts, labels = muddled(2000, seed=1)
    scores = model.evaluate(texts, labels, precision=0.9)
    assert 0 < len(encoded) < 0.6 * len(texts)
    always = replace(model, blend=replace(model.blend, gate=None)).evaluate(texts, labels)
    assert scores.accuracy > always.accuracy - 0.005
    assert scores.ece < 0.04 and scores.at_precision.precision > 0.88
    first = [one.top for one in model.predict(texts[:50], top=2)]
    assert [one.top[:2] for one in model.predict(texts[:50], top=50)] == first


def test_an_encoder_that_knows_nothing_does_no_harm(encoder_folder):
    unknown = {"categories": range(20, 28)}
    model = catvec_jax.train(*planted(**unknown), pretrained=encoder_folder)
    assert model.evaluate(*planted(200, seed=1, **unknown)).accuracy > 0.98


def test_large_categories_give_a_sample(encoder_folder, encoded, monkeypatch):
    monkeypatch.setattr(pretrained, "MOST_ROWS", 80)
    model = catvec_jax.train(*half_of_the_words(320, 0), pretrained=encoder_folder, validation=0)
    assert len(list(filter(None, encoded))) == model.pretrained.encoded.sum() == 80
    assert model.evaluate(*half_of_the_words(80, 1)).accuracy > 0.9


def test_vectors_explanations_and_pools(frozen):
    texts, labels = half_of_the_words(8, 1)
    assert frozen.embed([*texts, "?"]).shape == (9, 128 + 32)
    assert frozen.predict("?")[0].category is None
    assert frozen.similar(texts[3], among="categories")[0][0] == labels[3]
    assert frozen.similar(word=topic(2)[0], among="categories")[0][0] == label(2)
    answer = frozen.predict(half_of_the_words(8, 0, seed=1)[0], explain=True)[5]
    assert answer.words[0] in topic(5)
    assert [(int(name[1:]) - 1) % 8 for name in answer.neighbours] == [5, 5, 5]
    pooled = frozen.predict([COMMON[0], " ".join(topic(6)[1::2])], pool=["a", "a"])
    assert [one.category for one in pooled] == [label(6)] * 2


def test_an_update_adds_and_replaces(frozen):
    new = range(8, 10)
    updated = frozen.update(
        *half_of_the_words(40, 0, categories=new), ids=list(map(str, range(40)))
    )
    assert updated.evaluate(*half_of_the_words(100, 1, categories=range(10))).accuracy > 0.85
    emptied = updated.update(
        *half_of_the_words(40, 0, categories=[9]), ids=list(map(str, range(40)))
    )
    assert label(8) not in emptied.categories.labels and len(emptied.pretrained.rows) == 9
    assert emptied.evaluate(*half_of_the_words(20, 1, categories=[9])).accuracy > 0.85


def test_languages_and_several_categories(encoder_folder):
    def rows(half, count):
        first, second = (
            half_of_the_words(count, half, 0, range(4)),
            half_of_the_words(count, half, 1, range(4, 9)),
        )
        return list(map(" ".join, zip(first[0], second[0], strict=True))), list(
            zip(first[1], second[1], strict=True)
        )

    model = catvec_jax.train(*rows(0, 320), langs=["en", "de"] * 160, pretrained=encoder_folder)
    texts, labels = rows(1, 40)
    answers = model.predict(texts, top=2, langs="de")
    assert (
        np.mean([{n for n, _ in a.top} == set(own) for a, own in zip(answers, labels, strict=True)])
        > 0.7
    )


def test_the_commands_and_the_estimators(encoder_folder, catvec, tmp_path):
    texts, labels = half_of_the_words(320, 0)
    data = write_csv(tmp_path / "data.csv", text=texts, category=[label(1), *labels[1:]])
    catvec("audit", data, "-o", tmp_path / "audit.csv", "--pretrained", encoder_folder)
    assert read_csv(tmp_path / "audit.csv")[0]["text"] == texts[0]
    catvec("train", data, "-o", tmp_path / "m", "--pretrained", encoder_folder, "--carry-encoder")
    assert str(encoder_folder.parent) not in (tmp_path / "m/model.json").read_text()
    catvec("report", tmp_path / "m", data, "-o", tmp_path / "report.html")
    assert "--pretrained" in catvec("train", data, "-o", tmp_path / "n", "--finetune", fails=True)
    estimator = catvec_jax.CatvecClassifier(pretrained=str(encoder_folder)).fit(texts, labels)
    assert estimator.score(*half_of_the_words(80, 1)) > 0.9


def test_joining(frozen):
    other = catvec_jax.train(*half_of_the_words(320, 0), model="cv-dbow-neg")
    texts, labels = half_of_the_words(160, 1)
    joint = catvec_jax.join([frozen, other], texts[:80], labels[:80])
    assert joint.evaluate(texts[80:], labels[80:]).accuracy > 0.9
    with pytest.raises(CatvecError, match="can have one"):
        catvec_jax.join([frozen, frozen])


def test_finetuning_learns_and_resumes_exactly(encoder_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(finetuning, "RATE", 3e-3)
    data, stop = muddled(320, seed=0), threading.Event()
    options = {"pretrained": encoder_folder, "finetune": True, "epochs": 4}
    losses = []
    whole = catvec_jax.train(*data, **options, control=Control(on_epoch=losses.append))
    own = [epoch.loss for epoch in losses if epoch.member == "pretrained"]
    assert len(own) == 4 + 1 and own[3] < 0.8 * own[0]
    assert (
        abs(whole.pretrained.encoder(data[0]) - Encoder.fetch(encoder_folder)(data[0])).max() > 0.05
    )

    def interrupt(task, done, total):
        if task == "pretrained, fold 1" and done > 1.4:
            stop.set()

    with pytest.raises(KeyboardInterrupt):
        catvec_jax.train(
            *data,
            **options,
            control=Control(on_progress=interrupt, stop=stop, checkpoints=tmp_path),
        )
    losses.clear()
    control = Control(on_epoch=losses.append, checkpoints=tmp_path, resume=True)
    catvec_jax.train(*data, **options, control=control).save(tmp_path / "model")
    assert [epoch.epoch for epoch in losses if epoch.member == "pretrained"] == [2, 3, 4, 1]
    assert catvec_jax.load(tmp_path / "model").predict(data[0]) == whole.predict(data[0])


def test_finetuning_is_shared_among_devices(encoder_folder, tmp_path):
    texts, labels = half_of_the_words(160, 0)
    data = write_csv(tmp_path / "rows.csv", text=texts, category=labels)
    options = "--model", "classifier", "--pretrained", encoder_folder, "--finetune", "--shard"
    command = sys.executable, "-m", "catvec_jax", "train", data, "-o", tmp_path / "m", *options
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([*command, "--epochs", "2"], env=os.environ | devices, check=True)
    model = catvec_jax.load(tmp_path / "m")
    assert abs(model.pretrained.encoder(texts) - Encoder.fetch(encoder_folder)(texts)).max() > 1e-4
    assert model.evaluate(*half_of_the_words(80, 1)).accuracy > 0.9
