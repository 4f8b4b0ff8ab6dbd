"""The reference against gensim's compiled kernels, from the same weights and the same tree.

gensim does not run on Python 3.14, so `.ci/run` runs this file by itself on 3.13.
"""

import numpy as np
import pytest

pytest.importorskip("gensim")

from gensim.models import Doc2Vec, Word2Vec, doc2vec_inner
from gensim.models.doc2vec import TaggedDocument

import catvec_reference as reference
from catvec_reference import Batch, Config
from catvec_reference.huffman import tree_of

CORPUS = [list("aaaaaaaabbbbbcccddefg")]
TEXT = list("badcafage")
SETTINGS = {"hs": 1, "negative": 0, "sample": 0, "min_count": 1, "vector_size": 8, "workers": 1}
RATE = 0.05
TABLE_ERROR = 0.01
"""The most by which gensim's sigmoid differs from the true one, between -6 and 6."""


def prepared(model, corpus, spread=1.0):
    """Give the model random weights. Returns its tree, and `TEXT` as a chunk of its ids."""
    model.build_vocab(corpus)
    rng = np.random.default_rng(0)
    for table in tables(model).values():
        table[:] = rng.uniform(-spread, spread, table.shape) / 2
    paths = [
        [
            (int(node), 1 - 2 * int(bit))
            for node, bit in zip(
                *(model.wv.get_vecattr(w, a) for a in ("point", "code")), strict=True
            )
        ]
        for w in model.wv.index_to_key
    ]
    return tree_of(paths), reference.make_chunk([[model.wv.key_to_index[w] for w in TEXT]], [[0]])


def tables(model):
    found = {"word": model.wv.vectors, "output": model.syn1}
    if isinstance(model, Doc2Vec):
        found |= {"entity": model.dv.vectors[:1], "category": model.dv.vectors[1:]}
    return found


def both_updates(name, pooling, input_rate):
    """How far gensim's pass over `TEXT` ends from the reference's, at worst, as a share of the
    farthest that an error of 1 in every sigmoid could take that row.

    gensim updates after each word, so the reference takes one SGD step for each. A second tag
    is the category. With a window of 1 nothing is random.
    """
    model = Doc2Vec(dm=name.endswith("dm"), cbow_mean=pooling == "mean", window=1, **SETTINGS)
    tree, chunk = prepared(model, [TaggedDocument(CORPUS[0], [0, 1])])
    params = {table: rows.astype(float) for table, rows in tables(model).items()}
    reach = {table: np.zeros(rows.shape) for table, rows in params.items()}
    tags = [0, 1] if name.startswith("cv") else [0]
    getattr(doc2vec_inner, f"train_document_{name[3:]}")(model, TEXT, tags, RATE)

    config, sgd = Config(name, "hs", 8, pooling, window=1), reference.OPTIMIZERS["sgd"](RATE)
    step = reference.make_step(config, sgd)
    for weights in np.eye(len(TEXT)):
        batch = Batch(*chunk._replace(weights=weights[None]), np.ones_like(chunk.words), None, tree)
        [prediction] = reference.forward(batch, config)
        scale, state = input_rate(len(prediction.inputs)), reference.init_state(params, sgd)
        nodes = [node for node, _ in tree.path(prediction.target)]
        for table, row, share, _ in prediction.inputs:
            reach["output"][nodes] += RATE * share * np.abs(params[table][row])
            reach[table][row] += RATE * scale * share * np.abs(params["output"][nodes]).sum(0)
        output = step(state, batch)[0].params["output"]
        params = step(state, batch, scale)[0].params | {"output": output}
    return max(
        (np.abs(rows - params[table]).max(1) / (reach[table].max(1) + 1e-30)).max()
        for table, rows in tables(model).items()
    )


def tabled_sigmoid(x):
    """What gensim's sigmoid measures as: bins of 1/83 from -6, read as if they were 0.012 wide."""
    return reference.sigmoid(int((x + 6) * 83) * 0.012 - 6)


UPDATES = [
    pytest.param("ev-dbow", "sum", lambda inputs: 1.0, id="dbow"),
    pytest.param("ev-dm", "mean", lambda inputs: float(inputs), id="dm-mean"),
    pytest.param("cv-dm", "mean", lambda inputs: float(inputs), id="dm-mean-two-tags"),
    pytest.param("cv-dm", "sum", lambda inputs: 1 / inputs, id="dm-sum-two-tags"),
]


@pytest.mark.parametrize(("name", "pooling", "input_rate"), UPDATES)
def test_updates_agree_to_the_precision_of_the_table(name, pooling, input_rate):
    assert both_updates(name, pooling, input_rate) < TABLE_ERROR


@pytest.mark.parametrize(("name", "pooling", "input_rate"), UPDATES)
def test_with_the_same_table_updates_agree_to_rounding(name, pooling, input_rate, monkeypatch):
    def tabled(logits, *arguments):
        loss, errors = reference.losses.hierarchical_softmax(logits, *arguments)
        off = [tabled_sigmoid(logits[n]) - reference.sigmoid(logits[n]) for n, _ in errors]
        return loss, [(node, error + by) for (node, error), by in zip(errors, off, strict=True)]

    monkeypatch.setitem(reference.OUTPUTS, "hs", tabled)
    assert both_updates(name, pooling, input_rate) < 1e-5


@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_gensims_dm_update_is_not_the_gradient(pooling):
    assert both_updates("cv-dm", pooling, lambda inputs: 1.0) > 10 * TABLE_ERROR


def test_gensims_sigmoid_table_and_its_cut_off():
    """With one node, one dimension and a rate of 1, a vector's change is the error itself."""
    model = Doc2Vec(dm=0, **SETTINGS | {"vector_size": 1})
    model.build_vocab([TaggedDocument(list("aab"), [0])])
    label = 1 - int(model.wv.get_vecattr("a", "code")[0])

    def error(x):
        model.dv.vectors[:], model.syn1[:] = x, 1
        doc2vec_inner.train_document_dbow(model, ["a"], [0], 1.0)
        return float(model.dv.vectors[0, 0]) - x

    off = [
        abs(label - error(x) - reference.sigmoid(x)) for x in np.linspace(-5.9, 5.9, 500).tolist()
    ]
    assert TABLE_ERROR / 2 < max(off) < TABLE_ERROR
    assert error(-6.5) == error(6.5) == 0


def test_skipgram_scores_are_the_negative_loss():
    """The table reads a logit as up to one bin, plus 0.4 % of its distance from -6, too low."""
    model = Word2Vec(sg=1, window=3, **SETTINGS)
    tree, chunk = prepared(model, CORPUS, spread=2.0)
    batch, config = (
        Batch(*chunk, np.full_like(chunk.words, 3), None, tree),
        Config("skipgram", "hs", 8, window=3),
    )
    params, allowed = tables(model), 0
    for prediction in reference.forward(batch, config):
        hidden, _, errors = reference.step.predict(params, prediction, batch, config)
        for node, slope in errors:
            allowed += abs(slope) * (0.012 + (6 + abs(params["output"][node] @ hidden)) / 250)
    [score] = model.score([TEXT], total_sentences=1)
    loss = reference.loss(params, batch, config)
    assert abs(score + loss) < allowed < 0.03 * loss
