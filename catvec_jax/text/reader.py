"""From records to what a model's members are given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files.cells import Label
from catvec_jax.files.records import Records
from catvec_jax.text.categories import Categories
from catvec_jax.text.correspondence import Link, apply_links, lang_key
from catvec_jax.text.spelling import EDITION
from catvec_jax.text.tokenizer import LANG_MARK, Tokens, tokenize

Encoder = Callable[[list[str]], Any]


@dataclass(frozen=True, repr=False)
class Originals:
    """Texts as they were written, for an encoder that may never be asked about them."""

    strings: np.ndarray
    _known: dict[Encoder, dict[str, np.ndarray]] = field(default_factory=dict)
    """Shared with every part that is taken, so that no text is encoded twice."""

    def __len__(self) -> int:
        return len(self.strings)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Originals:
        return replace(self, strings=self.strings[rows])

    def vectors(self, encode: Encoder) -> Float[np.ndarray, "texts dim"]:
        known, strings = self._known.setdefault(encode, {}), self.strings.tolist()
        if new := [text for text in dict.fromkeys(strings) if text not in known]:
            known.update(zip(new, encode(new), strict=True))
        return np.array([known[text] for text in strings])


@dataclass(frozen=True)
class Texts:
    """What a model's members are given: tokens, and the vectors from each outside encoder."""

    tokens: Tokens
    outside: Mapping[str, Float[np.ndarray, "texts _dim"]] = field(default_factory=dict)
    originals: Originals | None = None

    def __len__(self) -> int:
        return len(self.tokens)

    def take(self, rows: Int[np.ndarray, " rows"]) -> Texts:
        outside = {name: vectors[rows] for name, vectors in self.outside.items()}
        originals = None if self.originals is None else self.originals.take(rows)
        return Texts(self.tokens.take(rows), outside, originals)


@dataclass(frozen=True)
class Reader:
    """How records become tokens and labels. A model remembers it."""

    tokenizer: str = "auto"
    langs: tuple[str, ...] | None = None
    links: tuple[Link, ...] = ()
    edition: int = EDITION
    """Of the spelling rules."""
    token_lists: bool = True
    """Whether a list is ready-made tokens. To a model of raw text, it is the parts of a text."""
    encoders: Mapping[str, Encoder] = field(default_factory=dict, metadata={"saved": False})
    keeps_originals: bool = False
    """Whether the model has a pretrained encoder, which splits texts in its own way."""

    def texts(self, records: Records) -> Texts:
        texts = records.texts
        if not self.token_lists:
            texts = [text if isinstance(text, str) else "\n".join(text) for text in texts]
        tokens = tokenize(texts, self.tokenizer, self._langs(records), self.edition)
        outside = {name: _encode(name, encode, records) for name, encode in self.encoders.items()}
        originals = Originals(np.array(_joined(records), object)) if self.keeps_originals else None
        return Texts(tokens, outside, originals)

    def labels(self, records: Records, tree: Categories) -> list[tuple[Label, ...]]:
        if not self.links:
            return records.categories
        langs = self._langs(records) or [""] * len(records)
        return apply_links(self.links, records.categories, langs, tree)

    def knowing(self, records: Records) -> Reader:
        """A reader that accepts these records' languages too."""
        if self.langs is None or records.langs is None:
            return self
        new = {lang_key(lang) for lang in set(records.langs)} - {""}
        for lang in filter(lambda lang: LANG_MARK in lang, new):
            raise CatvecError(f"The language {lang!r} has a {LANG_MARK!r} in it. Rename it.")
        return replace(self, langs=tuple(sorted({*self.langs, *new})))

    def _langs(self, records: Records) -> list[str] | None:
        if self.langs is None:
            return None
        if records.langs is None:
            raise CatvecError(
                f"This model has words for each of {', '.join(self.langs)}, so it needs each "
                "text's language. Pass `langs`, or data with the language column."
            )
        keys = {lang: lang_key(lang) for lang in set(records.langs)}
        if unknown := {lang for lang, key in keys.items() if key not in self.langs}:
            for row, (lang, text) in enumerate(zip(records.langs, records.texts, strict=True)):
                if lang in unknown and text:
                    problem = not_one_of("language", lang, self.langs)
                    raise CatvecError(f"{records.place(row)}: {problem}")
        return list(map(keys.__getitem__, records.langs))


def _joined(records: Records) -> list[str]:
    return [text if isinstance(text, str) else " ".join(text) for text in records.texts]


def _encode(name: str, encode: Encoder, records: Records) -> Float[np.ndarray, "texts dim"]:
    texts = _joined(records)
    vectors = np.asarray(encode(texts), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts):
        raise CatvecError(
            f"The encoder {name!r} gave an array of shape {vectors.shape} for {len(texts)} texts. "
            "It must give one vector for each text."
        )
    for row in np.flatnonzero(~np.isfinite(vectors).all(1)).tolist():
        raise CatvecError(
            f"{records.place(row)}: the encoder {name!r} gave NaN or infinity, not numbers."
        )
    return vectors
