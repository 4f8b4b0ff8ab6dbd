"""One member on two cores."""

from collections import Counter

import numpy as np
import pytest
from planted_data import planted

import catvec_jax
from catvec_jax import Control, core
from catvec_jax.core import word_batches
from catvec_jax.core.ragged import Ragged
from catvec_jax.training import lanes, vector_plan

TEXTS, LABELS = planted(2400)
OPTIONS = {"dim": 16, "epochs": 12, "validation": 0, "batch_size": 128, "neighbours": 1}


@pytest.fixture
def merges(monkeypatch):
    """Lets a small corpus have two lanes, and 20 blocks an epoch. Lists the rows of each merge."""
    monkeypatch.setattr(vector_plan, "LANE_TOKENS", 0)
    monkeypatch.setattr(word_batches, "block_steps", lambda slots, devices: 4)
    monkeypatch.setattr(lanes, "HEAD", 256)
    rows, merge = [], lanes._merger()
    monkeypatch.setattr(lanes, "_merger", lambda: lambda *a: rows.append(a[-1]) or merge(*a))
    return rows


def test_unrelated_moves_add_up_and_like_ones_average():
    base = np.full((4, 2), 0.3, np.float32)
    first = np.float32([[1, 0], [2, 2], [0, 0], [0, 0]])
    second = np.float32([[0, 3], [2, 2], [5, 1], [0, 0]])
    merged = lanes.combine(base, base + first, base + second)
    np.testing.assert_allclose(merged - base, [[1, 3], [2, 2], [5, 1], [0, 0]], atol=1e-5)
    np.testing.assert_array_equal(merged[3], base[3])


@pytest.mark.parametrize(("model", "count"), [("cv-dbow", 1), ("cv-dbow", 2), ("cv-dm", 2)])
def test_an_epoch_predicts_each_word_once(model, count):
    rng, frequencies = np.random.default_rng(0), 1 / np.arange(1, 501)
    lengths = rng.integers(0, 90, 300)
    words = rng.choice(500, lengths.sum(), p=frequencies / frequencies.sum()).astype(np.int32)
    texts, entity = Ragged.from_lengths(words, lengths), rng.integers(70, size=300, dtype=np.int32)
    config, tree = core.Config(model, "hs", dense_nodes=4), core.huffman(frequencies)
    data = core.Dataset(
        shards=[(np.arange(300), texts)],
        entity=entity,
        categories=Ragged.singles(entity % 3),
        importance=np.ones(300, np.float32),
        counts=frequencies,
        sizes=core.Sizes(500, 70, 3),
        tree=tree,
    )
    feed = core.batches(data, config, 10**4, size=64, lanes=count).feed
    seen, share = Counter(), 0
    for block in feed.blocks(rng):
        share += block.shares.sum()
        for lane, chunks in enumerate(block.chunks):
            step, strip, place = np.nonzero(chunks.weights)
            word, own = chunks.words[step, strip, place], chunks.entity[step, strip] * count + lane
            assert (block.shares[lane, step] > 0).all()
            assert (chunks.categories[step, strip, 0] == own % 3).all()
            for *pair, weight in zip(own, word, chunks.weights[step, strip, place], strict=True):
                seen[tuple(pair)] += weight
    assert seen == Counter(zip(entity[texts.rows], words, strict=True))
    assert share == pytest.approx(1)


def test_two_lanes_learn_what_one_does_and_resume_bit_for_bit(merges, monkeypatch, tmp_path):
    def train(**more):
        return catvec_jax.train(TEXTS, LABELS, model="ev-dbow-neg", **OPTIONS, **more)

    whole = train()
    assert {256, 512, core.PAD} <= set(merges)
    # With no category rows, this needs each entity's own vector back in its own place.
    assert whole.evaluate(*planted(80, seed=1)).accuracy > 0.95

    def stop_between_full_merges(task, done, total):
        if task != "reading" and done > 1.1:
            control.stop.set()

    control = Control(on_progress=stop_between_full_merges, checkpoints=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train(control=control)
    epochs = []
    resumed = train(control=Control(on_epoch=epochs.append, checkpoints=tmp_path, resume=True))
    assert [epoch.epoch for epoch in epochs] == list(range(2, 13))
    assert resumed.history == whole.history
    np.testing.assert_array_equal(resumed.members[0].items.codes, whole.members[0].items.codes)

    monkeypatch.setattr(vector_plan, "LANE_TOKENS", 10**9)
    assert train().history[0][-1] == pytest.approx(whole.history[0][-1], rel=0.05)


def test_an_update_in_two_lanes_leaves_old_rows_still(merges):
    old = catvec_jax.train(TEXTS, LABELS, model="cv-dbow-neg", **OPTIONS)
    merges.clear()
    new = old.update(*planted(400, categories=[8, 9]))
    assert merges
    for name in ("output", "category"):
        before = old.members[0].tables[name]
        np.testing.assert_array_equal(new.members[0].tables[name][: len(before)], before)
    assert new.evaluate(*planted(80, seed=1)).accuracy > 0.95
    assert new.evaluate(*planted(200, categories=[8, 9], seed=1)).accuracy > 0.95
