"""The `pretrained` member: four views of a text's vector, each with a score for every category."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Float16, Int

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.arrays import unit
from catvec_jax.members.items import Directions
from catvec_jax.members.names import Title
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.text.reader import Texts
from catvec_jax.text.vocabulary import Vocabulary

SHARPNESS = 30.0
"""`nearest` is a soft maximum of cosines: `log(sum(exp(30 cosine))) / 30`."""


@dataclass(frozen=True, repr=False)
class Pretrained:
    """A category's anchor is its name's vector or, if the name is no help, its rows' mean."""

    encoder: Encoder
    items: Directions
    encoded: Bool[np.ndarray, " items"]
    """False for the rows of large categories that were passed over. They have its mean vector."""
    names: Float16[np.ndarray, "categories dim"]
    """Zero for a name that says nothing."""
    anchors: Float16[np.ndarray, "categories dim"]
    centres: Float16[np.ndarray, "categories dim"]
    """The direction from `mean` to the category's rows and its anchor."""
    rows: Float16[np.ndarray, "categories dim"]
    """Of a softmax regression."""
    mean: Float[np.ndarray, " dim"]
    columns: tuple[float, ...] = ()
    """The text columns' weights. It reads those that have one."""
    name: str = field(default="pretrained", metadata={"saved": False})
    vocabulary: Vocabulary = field(default_factory=Vocabulary, metadata={"saved": False})

    @property
    def dim(self) -> int:
        return len(self.mean)

    def embed(self, texts: Texts) -> Float[np.ndarray, "texts dim"]:
        """Only texts with a word are encoded, and each of them once."""
        assert texts.originals is not None
        vectors = np.zeros((len(texts), self.dim), np.float32)
        if len(rows := np.flatnonzero(texts.tokens.having(texts.tokens.worded))):
            vectors[rows] = texts.originals.take(rows).among(self.columns).vectors(self.encoder)
        return vectors

    def familiarity(self, texts: Texts) -> Float[np.ndarray, " texts"]:
        """An encoder may know any word."""
        return np.ones(len(texts), np.float32)

    def centred(self, vectors: Float[np.ndarray, "n dim"]) -> Float[np.ndarray, "n dim"]:
        return centred(vectors, self.mean)

    def viewer(self, filed: Ragged) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        """From vectors to each view's scores, texts by categories, given the items' categories."""
        used = np.flatnonzero(self.encoded & (filed.lengths > 0))
        anchors, centres, rows = (
            a.astype(np.float32) for a in (self.anchors, self.centres, self.rows)
        )
        examples = self.centred(np.vstack([self.items.vectors(used), anchors]))
        owners = Ragged.concatenate([filed.take(used), Ragged.singles(np.arange(len(rows)))])
        members = owners.matrix(len(rows)).T.tocsr()

        def views(vectors: Float[np.ndarray, "texts dim"]) -> dict[str, np.ndarray]:
            own, near = self.centred(vectors), []
            for part in np.array_split(own, len(own) * len(examples) // 2**23 + 1):
                cosines = examples @ (SHARPNESS * part.T)
                near.append((members @ np.exp(cosines, out=cosines)).T)
            return {
                "softmax": own @ rows.T,
                "centre": own @ centres.T,
                "nearest": np.log(np.vstack(near)) / np.float32(SHARPNESS),
                "anchor": (vectors @ anchors.T - self._usual) / (1 - self._usual),
            }

        return views

    @cached_property
    def _usual(self) -> np.float32:
        """The cosine of unrelated texts, which is near 0 for some encoders and 0.8 for others."""
        return np.float32(min(self.mean @ self.mean, 0.95))

    def with_items(self, rows: Int[np.ndarray, " rows"]) -> Pretrained:
        return replace(self, items=self.items.take(rows), encoded=self.encoded[rows])

    def with_categories(self, ids: Int[np.ndarray, " kept"]) -> Pretrained:
        """A category that is new to it gets zeros."""
        tables = {name: getattr(self, name) for name in ("names", "anchors", "centres", "rows")}
        room = (0, max(int(ids.max(initial=0)) + 1 - len(self.rows), 0)), (0, 0)
        return replace(self, **{name: np.pad(table, room)[ids] for name, table in tables.items()})


def centred(
    vectors: Float[np.ndarray, "n dim"], mean: Float[np.ndarray, " dim"]
) -> Float[np.ndarray, "n dim"]:
    """The directions from the mean. A zero vector stays zero."""
    return unit(vectors - mean) * vectors.any(1, keepdims=True)


def name_vectors(
    named: list[Title], encode: Callable[[list[str]], np.ndarray]
) -> Float[np.ndarray, "categories dim"]:
    """The mean of the vectors of a category's own name, its path and its description."""
    texts = [[t.own, ", ".join([t.own, *t.ancestors]), t.description] for t in named]
    vectors = encode([text for own in texts for text in own])
    return unit(vectors.reshape(len(named), 3, -1).sum(1))
