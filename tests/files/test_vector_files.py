import struct

import numpy as np
import pytest

from catvec_jax.errors import CatvecError
from catvec_jax.files.word_vectors import WordVectors, export


@pytest.mark.parametrize("bad", ["нож".encode()[:-1], b""])
@pytest.mark.parametrize("name", ["v.vec", "v.bin"])
def test_keys_that_cannot_be_used_are_skipped_and_counted(tmp_path, caplog, name, bad):
    lines = [
        key + b" " + (struct.pack("<2f", n, n) if name == "v.bin" else b"%d %d" % (n, n))
        for n, key in enumerate([b"kettle", bad, b"cable"])
    ]
    (tmp_path / name).write_bytes(b"\n".join([b"3 2", *lines, b""]))
    vectors = WordVectors.load(tmp_path / name)
    assert (vectors.keys, vectors["cable"].tolist()) == (["kettle", "cable"], [2, 2])
    assert "skipped 1 of 3 keys" in caplog.text


def test_a_fasttext_model_is_named(tmp_path):
    (tmp_path / "v.bin").write_bytes(struct.pack("<4i", 793712314, 12, 100, 5))
    with pytest.raises(CatvecError, match=r"v\.bin is a fastText model.*\.vec"):
        WordVectors.load(tmp_path / "v.bin")


def test_projector_labels_are_as_they_are(tmp_path):
    _, labels = export(WordVectors(['24" screen', "@user", "a\tb"], np.eye(3)), tmp_path / "v.tsv")
    assert labels.read_bytes() == b'label\trow\n24" screen\t0\n@user\t1\na b\t2\n'
