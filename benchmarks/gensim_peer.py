"""gensim, in a process of its own, since it does not run on this project's Python.

`GENSIM_PYTHON` names an interpreter that has it. `Gensim` sends calls there, to a `_Model`.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np


class Gensim:
    """Doc2Vec or, given `sg`, Word2Vec. It has the methods of `_Model`."""

    def __init__(self, texts: list[list[str]], **settings: Any) -> None:
        command = os.environ["GENSIM_PYTHON"], "-P", __file__
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ask(texts, settings)

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self._ask(method, arguments)

    def close(self) -> None:
        self._process.communicate()

    def _ask(self, *message: Any) -> Any:
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


class _Model:
    """On gensim's fast path, `corpus_file`, with its usual falling rate."""

    def __init__(self, texts: list[list[str]], settings: dict[str, Any], corpus: Path) -> None:
        from gensim.models import Doc2Vec, Word2Vec

        # An empty line would put every later document out of step with its tag.
        corpus.write_text("".join(" ".join(text or ["_"]) + "\n" for text in texts), "utf-8")
        usual = {"vector_size": 128, "min_count": 2, "sample": 0, "workers": os.cpu_count()}
        self.model = model = (Word2Vec if "sg" in settings else Doc2Vec)(**usual | settings)
        self.corpus, self.plan = str(corpus), (model.epochs, model.alpha, model.min_alpha)
        model.build_vocab(corpus_file=self.corpus)
        self.rates = pairwise(np.linspace(model.alpha, model.min_alpha, model.epochs + 1).tolist())

    def epoch(self) -> float:
        """Train the next one, and give its seconds."""
        model, (start, end), began = self.model, next(self.rates), time.perf_counter()
        model.train(
            corpus_file=self.corpus,
            total_examples=model.corpus_count,
            total_words=model.corpus_total_words,
            epochs=1,
            start_alpha=start,
            end_alpha=end,
        )
        model.epochs, model.alpha, model.min_alpha = self.plan  # `infer_vector` reads them
        return time.perf_counter() - began

    def train(self) -> None:
        for _ in range(self.plan[0]):
            self.epoch()

    def items(self) -> np.ndarray:
        return self.model.dv.vectors

    def infer(self, texts: list[list[str]]) -> np.ndarray:
        return np.array([self.model.infer_vector(text) for text in texts])

    def pooled(self, texts: list[list[str]]) -> np.ndarray:
        """Average pooling, with the IDF weights and the centring that catvec's word models use."""
        words, total = self.model.wv, self.model.corpus_count
        counts = np.array([words.get_vecattr(word, "count") for word in words.index_to_key])
        idf = 1 + np.log((1 + total) / (1 + np.minimum(counts, total)))
        rows = idf[:, None] * (words.vectors - counts / counts.sum() @ words.vectors)
        bags = (Counter(words.key_to_index[w] for w in text if w in words) for text in texts)
        sums = [(1 + np.log(list(bag.values()))) @ rows[list(bag)] for bag in bags]
        return np.array(sums, np.float32)


def _serve(corpus: Path) -> None:
    model, answer = _Model(*pickle.load(sys.stdin.buffer), corpus), None
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()
        if not sys.stdin.buffer.peek():
            return
        method, arguments = pickle.load(sys.stdin.buffer)
        answer = getattr(model, method)(*arguments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _serve(Path(folder, "corpus.txt"))
