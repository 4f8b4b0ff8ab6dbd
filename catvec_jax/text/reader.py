"""From records to what a model's members are given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from catvec_jax.errors import CatvecError, not_one_of
from catvec_jax.files.cells import Label, Text
from catvec_jax.files.records import Records
from catvec_jax.text.categories import Categories
from catvec_jax.text.columns import END, side_by_side, with_ranges, written_among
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

    def among(self, weights: Sequence[float]) -> Originals:
        """With only the columns that have a weight, or all if there are no weights."""
        strings = [written_among(text, weights) for text in self.strings.tolist()]
        return replace(self, strings=np.array(strings, object))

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
    columns: int = 0
    """How many text columns are kept apart. With 0 they are one text, and with -1 the first rows
    will tell."""

    def texts(self, records: Records) -> Texts:
        texts = records.texts
        if not self.token_lists:
            texts = [text if isinstance(text, str) else "\n".join(text) for text in texts]
        langs, parts = self._langs(records), self._parts(records)
        if parts is None:
            tokens = tokenize(texts, self.tokenizer, langs, self.edition)
        else:
            cells = [cell for part in parts for cell in with_ranges(part)]
            tokens = tokenize(cells, self.tokenizer, langs and langs * len(parts), self.edition)
            tokens = side_by_side(tokens, len(parts))
        outside = {name: _encode(name, encode, records) for name, encode in self.encoders.items()}
        if not self.keeps_originals:
            return Texts(tokens, outside)
        rows = zip(*map(_joined, parts), strict=True) if parts else None
        written = [END.join([*row, ""]) for row in rows] if rows else _joined(records.texts)
        return Texts(tokens, outside, Originals(np.array(written, object)))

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

    def _parts(self, records: Records) -> list[list[Text]] | None:
        """Each column's texts, if they are given as the model's columns were."""
        parts = records.parts
        if self.columns < 2:
            return None
        if (
            parts is None
            and not self.token_lists
            and all(type(text) is tuple and len(text) == self.columns for text in records.texts)
        ):
            parts = list(map(list, zip(*records.texts, strict=True)))
        return parts if parts and len(parts) == self.columns else None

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


def _joined(texts: list[Text]) -> list[str]:
    return [text if isinstance(text, str) else " ".join(text) for text in texts]


def _encode(name: str, encode: Encoder, records: Records) -> Float[np.ndarray, "texts dim"]:
    texts = _joined(records.texts)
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
