"""How a new model reads its texts, decided from the rows that it first learns."""

from collections import Counter
from dataclasses import replace

from catvec_jax.errors import CatvecError
from catvec_jax.files.records import Records
from catvec_jax.text.reader import Reader
from catvec_jax.text.tokenizer import choose_tokenizer


class Settling:
    """Adapts a reader to each block in turn. A `settled` reader only gains languages."""

    def __init__(self, reader: Reader, settled: bool) -> None:
        self._reader, self._settled = reader, settled
        self._choosing = not settled and reader.tokenizer == "auto"
        self._has_strings = False
        self._has_lists = settled and reader.token_lists

    def reader_for(self, records: Records) -> Reader:
        """The reader for this block, given the blocks before it."""
        if not self._settled:
            self._decide(records)
        self._reader = self._reader.knowing(records)
        return self._reader

    def final_reader(self) -> Reader:
        """The reader that the model keeps. After nothing but token lists, it splits at spaces."""
        reader = replace(self._reader, token_lists=self._has_lists)
        only_lists = not self._settled and not self._has_strings
        if only_lists and reader.tokenizer == "auto":
            return replace(reader, tokenizer="space")
        return reader

    def _decide(self, records: Records) -> None:
        self._has_strings |= any(isinstance(text, str) and text for text in records.texts)
        if tuple in set(map(type, records.texts)):
            self._has_lists = True
            if self._reader.tokenizer != "space":
                _refuse_columns_as_tokens(records)
        if self._reader.columns < 0:
            self._reader = replace(self._reader, columns=len(records.parts or ()))
        if self._reader.langs is None and records.langs is not None:
            self._reader = replace(self._reader, langs=())
        if self._choosing and (name := choose_tokenizer(records.texts)):
            self._reader, self._choosing = replace(self._reader, tokenizer=name), False


def _refuse_columns_as_tokens(records: Records) -> None:
    """Refuse lists that mostly have one length and hold a phrase: they are rows, not tokens."""
    lists = [text for text in records.texts if isinstance(text, tuple)]
    phrases = [text for text in lists if any(token.strip().count(" ") > 1 for token in text)]
    alike = Counter(map(len, lists)).most_common(1)[0][1]
    if len(lists) > 2 and 2 * min(len(phrases), alike) > len(lists):
        raise CatvecError(
            f"{records.place(records.texts.index(phrases[0]))}: {str(list(phrases[0]))[:120]} is a "
            "list, which is read as ready-made tokens, but it looks like a row of columns. Pass "
            "the table and name them with `text=`. If they are tokens, pass `tokenizer='space'`."
        )
