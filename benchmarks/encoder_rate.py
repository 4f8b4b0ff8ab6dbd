"""Prediction with the frozen encoder, against sentence-transformers on every row."""

import time
from collections.abc import Callable
from pathlib import Path

import catvec_jax
from benchmarks import datasets
from benchmarks.datasets import column
from benchmarks.encoder_peers import SETS, sentence_transformer
from benchmarks.results import Result, percent
from catvec_jax.inference.blend import leads


def run(data: Path) -> list[Result]:
    rows = []
    for name, encoder in SETS.items():
        train, test = next(datasets.splits(data, name))
        model = catvec_jax.train(
            column(train, "text"), column(train, "category"), pretrained=encoder
        )
        texts, peer = column(test, "text"), sentence_transformer(encoder)
        first = model.first_rankings(model.reader.texts(next(model.read(texts))), [model.rule])[0]
        ours, theirs = _rate(model.predict, texts), _rate(peer.encode, texts)
        asked = percent((leads(first) < model.blend.gate).mean())
        rows.append([name, asked, round(ours), round(theirs), round(ours / theirs, 1)])
    header = ["set", "% of rows encoded", "catvec", "sentence-transformers", "ratio"]
    return [Result("encoder-rate", header, rows, "Rows a second, in Python, after a first call.")]


def _rate(answer: Callable[[list[str]], object], texts: list[str]) -> float:
    answer(texts[::8])
    began = time.perf_counter()
    answer(texts)
    return len(texts) / (time.perf_counter() - began)
