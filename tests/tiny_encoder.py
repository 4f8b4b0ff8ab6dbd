"""A BERT of 32 dimensions, in the files of sentence-transformers, that knows the planted topics.

The words of one topic have like embeddings, so it relates words that no training row does.
"""

import json

import numpy as np
from planted_data import COMMON, WORDS
from safetensors.numpy import save_file

TOPICS, DIM = 16, 32
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "query", ":", *COMMON, *WORDS[: 12 * TOPICS]]
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "model": {
        "type": "WordLevel",
        "vocab": {word: number for number, word in enumerate(VOCABULARY)},
        "unk_token": "[UNK]",
    },
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
    # Many published ones cut texts short.
    "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
}


def write_encoder(folder, pooling="mean_tokens", longest=24, **config):
    rng = np.random.default_rng(0)

    def normal(*shape, scale=0.02):
        return (rng.normal(size=shape) * scale).astype(np.float32)

    words = normal(len(VOCABULARY), DIM, scale=0.4)
    words[-12 * TOPICS :] += normal(TOPICS, DIM, scale=1).repeat(12, axis=0)
    tensors = {
        "embeddings.word_embeddings.weight": words,
        "embeddings.position_embeddings.weight": normal(64, DIM),
        "embeddings.token_type_embeddings.weight": normal(2, DIM),
    }
    layer = "encoder.layer.0."
    for name in ("embeddings.", f"{layer}attention.output.", f"{layer}output."):
        tensors |= {
            f"{name}LayerNorm.weight": 1 + normal(DIM),
            f"{name}LayerNorm.bias": normal(DIM),
        }
    parts = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in (*parts, "attention.output.dense", "intermediate.dense", "output.dense"):
        tensors |= {f"{layer}{name}.weight": normal(DIM, DIM), f"{layer}{name}.bias": normal(DIM)}
    (folder / "1_Pooling").mkdir(parents=True)
    save_file(tensors, folder / "model.safetensors")
    shape = {"num_attention_heads": 2, "num_hidden_layers": 1, "max_position_embeddings": 64}
    modules = {"": "Transformer", "1_Pooling": "Pooling"}
    for name, content in {
        "config.json": {"model_type": "bert"} | shape | config,
        "modules.json": [
            {"path": p, "type": f"sentence_transformers.{t}"} for p, t in modules.items()
        ],
        "tokenizer.json": TOKENIZER,
        "1_Pooling/config.json": {f"pooling_mode_{pooling}": True},
        "sentence_bert_config.json": {"max_seq_length": longest},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return folder
