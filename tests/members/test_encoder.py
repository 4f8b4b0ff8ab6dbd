"""Reading an encoder's files, and running it."""

import json
import sys

import huggingface_hub
import numpy as np
import pytest
from planted_data import planted, topic
from tiny_encoder import VOCABULARY, write_encoder

import catvec_jax
import catvec_reference as reference
from catvec_jax import CatvecError
from catvec_jax.members.pretrained.encoder import Encoder

COMMIT = "a" * 40
GOLDEN = [-0.003984, 0.029785, -0.016045, 0.021812]
"""The start of a vector from sentence-transformers 6.3."""


def by_twin(encoder, words, pooled=slice(None), pooling="mean"):
    ids = np.array([[VOCABULARY.index(word) for word in ["[CLS]", *words, "[SEP]"]]])
    mask = np.zeros(ids.shape, bool)
    mask[0, pooled] = True
    batch = reference.Packed(ids, np.arange(ids.size)[None], 0 * ids, mask)
    vector = reference.bert_vectors(
        encoder.network.weights, batch, reference.Bert(2, pooling=pooling), 1
    )
    return reference.normalise(vector)[0]


def test_the_english_encoder_gives_the_numbers_of_sentence_transformers():
    try:
        encoder = Encoder.fetch("english")
    except CatvecError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip(f"It needs the Hugging Face hub. {error}")
    np.testing.assert_allclose(encoder(["USB-C cable, 2 m"])[0, :4], GOLDEN, atol=1e-5)
    model = catvec_jax.train(tree=["Food > Fruit", "Vehicles", "Clothing"], pretrained="english")
    assert [one.category for one in model.predict(["ripe bananas", "wool sweater"])] == [
        "Food > Fruit",
        "Clothing",
    ]


def test_a_texts_vector_does_not_depend_on_its_company(encoder_folder):
    encoder, texts = (
        Encoder.fetch(encoder_folder),
        [planted(1, length=n)[0][0] for n in range(1, 20)],
    )
    vectors = encoder([*texts * 8, ""])
    assert not vectors[-1].any()
    np.testing.assert_allclose(
        vectors[: len(texts)], [by_twin(encoder, t.split()) for t in texts], atol=1e-5
    )


def test_a_long_text_is_read_to_its_end(encoder_folder):
    encoder, parts = Encoder.fetch(encoder_folder), [(topic(n) * 2)[:22] for n in range(3)]
    expected = reference.normalise(sum(by_twin(encoder, part) for part in parts))
    np.testing.assert_allclose(encoder([" ".join(np.ravel(parts))])[0], expected, atol=1e-5)


@pytest.mark.parametrize("pooling", ["cls_token", "max_tokens"])
def test_its_own_pooling_is_used(tmp_path, pooling):
    encoder = Encoder.fetch(write_encoder(tmp_path, pooling))
    how = {"pooled": slice(1)} if pooling == "cls_token" else {"pooling": "max"}
    np.testing.assert_allclose(
        encoder([" ".join(topic(0))])[0], by_twin(encoder, topic(0), **how), atol=1e-5
    )


def test_its_own_prefix_is_used(tmp_path):
    words, folder = ["query", ":", *topic(0)], write_encoder(tmp_path / "own")
    (folder / "config_sentence_transformers.json").write_text(
        json.dumps({"prompts": {"query": "query: "}})
    )
    for encoder in map(Encoder.fetch, (folder, write_encoder(tmp_path / "e5-small-v2"))):
        np.testing.assert_allclose(
            encoder([" ".join(topic(0))])[0], by_twin(encoder, words), atol=1e-5
        )
    (folder / "1_Pooling/config.json").write_text(
        '{"pooling_mode": "mean", "include_prompt": false}'
    )
    vector = Encoder.fetch(folder)([" ".join(topic(0))])[0]
    np.testing.assert_allclose(vector, by_twin(encoder, words, slice(3, None)), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_type": "mpnet"}, "architecture 'mpnet'"),
        ({"position_embedding_type": "relative_key"}, "positions 'relative_key'"),
        ({"hidden_act": "silu"}, "activation 'silu'"),
        ({"auto_map": {"AutoModel": "theirs.Model"}}, "code of its own"),
        ({"pooling": "lasttoken"}, "pooling 'lasttoken'"),
        ({"num_hidden_layers": 2}, "damaged or incomplete"),
    ],
)
def test_what_is_not_implemented_is_refused(tmp_path, options, message):
    with pytest.raises(CatvecError, match=message):
        Encoder.fetch(write_encoder(tmp_path, **options))


def test_pickled_weights_and_unknown_names_are_refused(tmp_path):
    (write_encoder(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(CatvecError, match=r"no model\.safetensors"):
        Encoder.fetch(tmp_path)
    with pytest.raises(CatvecError, match="no encoder 'englsh'"):
        Encoder.fetch("englsh")


def test_the_missing_extra_is_named(encoder_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(CatvecError, match=r"catvec-jax\[pretrained\]"):
        Encoder.fetch(encoder_folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the hub's client. Gives its folder, and the revisions that were asked for."""
    folder, asked = write_encoder(tmp_path / COMMIT), []

    def download(source, name, revision):
        if not folder.exists():
            raise OSError("Name or service not known")
        asked.append(revision)
        return folder / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    return folder, asked


def test_a_model_pins_its_encoder_and_can_carry_it(hub, tmp_path):
    (folder, asked), tree = hub, [topic(0)[0], topic(1)[0]]
    catvec_jax.train(tree=tree).predict("anything")
    assert not asked
    model = catvec_jax.train(tree=tree, pretrained="someone/tiny")
    model.save(tmp_path / "light"), model.carrying_encoder().save(tmp_path / "heavy")
    asked.clear()
    assert catvec_jax.load(tmp_path / "light").predict(topic(1)[5])[0].category == tree[1]
    assert set(asked) == {COMMIT}
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 9}')
    with pytest.raises(CatvecError, match="checksum differs"):
        catvec_jax.load(tmp_path / "light").predict("anything")
    folder.rename(tmp_path / "offline")
    with pytest.raises(CatvecError, match=r"service not known.*--carry-encoder"):
        catvec_jax.load(tmp_path / "light").predict("anything")
    assert catvec_jax.load(tmp_path / "heavy").predict(topic(1)[5])[0].category == tree[1]
