"""An encoder that is ready to run: from strings to packed tokens, and on to vectors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from safetensors import SafetensorError
from tokenizers import Tokenizer

from catvec_jax.core.bert import bert_vectors
from catvec_jax.core.kernels import on_cpu
from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.members.arrays import unit
from catvec_jax.members.pretrained.conversion import Read, Usage, read_usage, read_weights
from catvec_jax.members.pretrained.packing import (
    NARROWEST,
    SHORTEST,
    Passages,
    batches,
    fill_rows,
    pack,
)

_vectors = jax.jit(bert_vectors, static_argnums=(2, 3))


@dataclass(frozen=True, eq=False)
class Network:
    usage: Usage
    tokenizer: Any
    weights: dict[str, Any]
    """On the device."""

    @classmethod
    def of(cls, read: Read, source: str) -> Network:
        try:
            usage = read_usage(read, source)  # first, so that a refusal downloads no weights
            tokenizer = _tokenizer(read, source)
            return cls(usage, tokenizer, jax.device_put(read_weights(read, source)))
        except CatvecError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, SafetensorError) as error:
            raise CatvecError(
                f"The files of the encoder {source} are damaged or incomplete ({error!r}). "
                "Download or copy them again."
            ) from error

    @property
    def dim(self) -> int:
        return self.weights["word"].shape[1]

    def encode(self, texts: Sequence[str]) -> Float[np.ndarray, "texts dim"]:
        """Unit vectors. A long text's is the mean of its passages', by their lengths."""
        passages = self.passages(texts)
        vectors = np.zeros((len(passages.ids), self.dim), np.float32)
        running: list[tuple[np.ndarray, jax.Array]] = []

        def collect(keep: int) -> None:
            while len(running) > keep:
                which, result = running.pop(0)
                vectors[which] = np.asarray(result)[: len(which)]

        lengths = passages.ids.lengths
        # One short text should not wait for a whole batch.
        tokens = NARROWEST if lengths.sum() <= 2 * NARROWEST else 512 if on_cpu() else 16_384
        for rows, width in batches(fill_rows(lengths), tokens):
            which, batch = pack(passages, rows, width)
            count = len(rows) * width // SHORTEST
            with jax.default_matmul_precision("highest"):  # a stored vector suits any device
                running.append((which, _vectors(self.weights, batch, self.usage.bert, count)))
            collect(keep=2)
        collect(keep=0)
        own = Ragged.from_lengths(
            np.arange(len(lengths)), np.bincount(passages.text, None, len(texts))
        )
        return unit(own.matrix(len(lengths), lengths) @ unit(vectors))

    def passages(self, texts: Sequence[str]) -> Passages:
        """A text with no token has no passage."""
        usage, prefix = self.usage, self._ids([self.usage.prefix.strip()])[0]
        frame, bare = self.tokenizer.encode("a").ids, self._ids(["a"])[0]
        first = frame.index(bare[0])
        start, end = [*frame[:first], *prefix], frame[first + len(bare) :]
        room, parts, owners = usage.longest - len(start) - len(end), [], []
        for text, ids in enumerate(self._ids([usage.prefix + one for one in texts])):
            size = len(ids := ids[len(prefix) :])
            count = -(-size // room)
            for part in range(count):
                parts.append(
                    [*start, *ids[size * part // count : size * (part + 1) // count], *end]
                )
                owners.append(text)
        tokens = Ragged.from_lists(parts)
        skipped = len(start) if prefix and not usage.pools_prefix else 0
        pooled = tokens.positions == 0 if usage.first_token else tokens.positions >= skipped
        return Passages(tokens, pooled, np.array(owners, int))

    def _ids(self, texts: list[str]) -> list[list[int]]:
        texts = [text.encode(errors="replace").decode().strip() for text in texts]
        texts = [text.lower() for text in texts] if self.usage.lower_case else texts
        return [one.ids for one in self.tokenizer.encode_batch(texts, add_special_tokens=False)]


def _tokenizer(read: Read, source: str) -> Any:
    if (content := read("tokenizer.json")) is None:
        raise CatvecError(
            f"The encoder {source} has no tokenizer.json. Choose another, or save it again with "
            "transformers, which writes one."
        )
    settings = json.loads(content) | {"padding": None, "truncation": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    # Beside transformers, the library is held at 0.23, which has no such step.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
