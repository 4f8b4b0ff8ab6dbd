"""The reference embeds from a saved model as the product does, in a process without JAX."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import catvec_jax
from catvec_reference import saved

MEMBERS = ["cv-dbow-neg", "cv-dm-hs"]
WORDS = [f"w{number}" for number in range(12)]
TEXTS = [["w0", "w1", "new", "w1", "w5"], ["w9"], ["new"], [], WORDS * 3]
"""With a repeat and an unknown word; of one word; with none known; longer than a strip."""

CODE = """
import json, sys
from catvec_reference import saved
vectors = saved.embed(sys.argv[1], json.loads(sys.argv[2]))
assert not {"jax", "catvec_jax"} & set(sys.modules)
print(json.dumps([part.tolist() for part in vectors.values()]))
"""


def test_the_vectors_are_the_products(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(30) % 3
    texts = [rng.choice(WORDS[4 * label : 4 * label + 4], 6).tolist() for label in labels]
    options = {"dim": 8, "window": 2, "epochs": 5, "min_count": 1, "validation": 0}
    model = catvec_jax.train(texts, [f"c{label}" for label in labels], model=MEMBERS, **options)
    # The same tables serve two more kinds of member, which saves compiling their training.
    dm = model.members[1]
    design = replace(dm.design, functions=None)
    tables = {name: dm.tables[name] for name in ("word", "output")}
    cbow = replace(dm, design=replace(design, model="cbow"), tables=tables)
    sampled = replace(dm, design=replace(design, output="neg"), tree={})
    model = replace(model, members=[*model.members, cbow, sampled])
    model.save(tmp_path)
    command = [sys.executable, "-c", CODE, str(tmp_path), json.dumps(TEXTS)]
    parts = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    joint = np.hstack(parts) / np.sqrt(len(model.members))
    assert np.linalg.norm(joint, axis=1) == pytest.approx([1, 1, 0, 0, 1])
    np.testing.assert_allclose(joint, model.embed(TEXTS), atol=1e-4)


def test_bad_input_is_explained(tmp_path):
    with pytest.raises(ValueError, match="Text 1 is the string 'usb cable'"):
        saved.embed(tmp_path, [["usb"], "usb cable"])
    with pytest.raises(ValueError, match=r"Cannot read a catvec model .*model\.json"):
        saved.embed(tmp_path, TEXTS)
    (tmp_path / "model.json").write_text('{"format": "catvec-model", "version": 3}')
    with pytest.raises(ValueError, match="version 3"):
        saved.embed(tmp_path, TEXTS)
