"""Google Merchant feeds: RSS and Atom, with a row for each item."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import ErrorString

from defusedxml.ElementTree import DefusedXMLParser

from catvec_jax.errors import CatvecError
from catvec_jax.files import limits
from catvec_jax.files.formats.json_rows import from_dicts, nesting_error
from catvec_jax.files.table import Table, fold, free_names

_GOOGLE = "://base.google.com/"
_ITEM_PATHS = (["rss", "channel", "item"], ["feed", "entry"], ["RDF", "item"])
_PROSE = ("title", "description", "summary", "content")
_REMEDY = "Only RSS and Atom feeds are read: save other XML as CSV or JSON Lines."


def read_feed(texts: Iterable[str], name: str, wanted: Sequence[str]) -> Iterator[Table]:
    """A column for each element of the items, named without its prefix unless `wanted` has it."""
    items = _Items(name)
    prefixed = {fold(column[2:]): column for column in wanted if column.lower().startswith("g:")}
    count = pending = 0
    started = False
    try:
        for text in texts:
            if not started:  # XML allows nothing before its declaration
                items.skipped += text[: len(text) - len(text.lstrip())].count("\n")
                text = text.lstrip()
                started = bool(text)
            items.parser.feed(text)
            pending = 0 if items.rows else pending + len(text)
            if pending > limits.MAX_CHARACTERS:
                raise CatvecError(
                    f"{items.place()}: an item, or what stands between two, is longer than the "
                    f"limit of {limits.MAX_CHARACTERS:,} characters. Shorten it."
                )
            count += len(items.rows)
            yield from items.release(prefixed)
        items.parser.close()
    except ParseError as error:
        raise CatvecError(
            f"{name}, line {error.position[0] + items.skipped} is not valid XML "
            f"({ErrorString(error.code)}). Mend it, or export the feed again."
        ) from None
    if not count + len(items.rows):
        raise CatvecError(f"{name} has no <item> or <entry>. {_REMEDY}")
    yield from items.release(prefixed)


class _Items:
    """Receives the parser's events, and holds the elements of one item at a time."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parser = DefusedXMLParser(target=self)
        self.parser.parser.StartDoctypeDeclHandler = self._check_doctype
        self.expat = self.parser.parser
        self.skipped = 0
        """Blank lines at the top, which the parser never saw."""
        self.path: list[str] = []
        self.builder: TreeBuilder | None = None
        self.rows: list[dict[str, Any]] = []
        self.lines: list[int] = []

    def place(self) -> str:
        return f"{self.name}, line {self.expat.CurrentLineNumber + self.skipped}"

    def _check_doctype(self, root: str, system: Any, public: Any, declares: bool) -> None:
        if declares:
            raise CatvecError(
                f"{self.place()}: the DOCTYPE declares entities or other rules, which are never "
                "applied. Remove it, and write the entities out."
            )

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.path.append(_local(tag))
        if len(self.path) == 1 and all(self.path[0] != path[0] for path in _ITEM_PATHS):
            raise CatvecError(f"{self.name} is XML that starts with <{self.path[0]}>. {_REMEDY}")
        if len(self.path) > limits.MAX_NESTING:
            raise nesting_error(self.place())
        if self.path in _ITEM_PATHS:
            self.builder = TreeBuilder()
            self.lines.append(self.expat.CurrentLineNumber + self.skipped)
        elif not self.builder and self.path[-1] in ("item", "entry"):
            raise CatvecError(
                f"{self.place()}: <{self.path[-1]}> stands in <{self.path[-2]}>. "
                "Put each <item> in <channel>, or each <entry> in <feed>."
            )
        if self.builder:
            self.builder.start(tag, attributes)

    def data(self, text: str) -> None:
        if self.builder:
            self.builder.data(text)

    def end(self, tag: str) -> None:
        if self.builder:
            element = self.builder.end(tag)
            if self.path in _ITEM_PATHS:
                self.rows.append(_fields(element))
                self.builder = None
        self.path.pop()

    def release(self, renamed: dict[str, str]) -> Iterator[Table]:
        """The items that have ended since the last call."""
        rows, self.rows = self.rows, []
        lines, self.lines = self.lines[: len(rows)], self.lines[len(rows) :]
        if renamed:
            rows = [{renamed.get(fold(k), k): cell for k, cell in row.items()} for row in rows]
        return from_dicts(rows, lines, self.name, "line")


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _fields(element: Element) -> dict[str, Any]:
    """The children by name, with a list for a repeated one. `g:id` is `id`, before Atom's own."""
    values: dict[str, list[Any]] = {}
    for child in element:
        values.setdefault(child.tag, []).append(_value(child))
    tags = list(values)
    names = list(map(_local, tags))
    if len(set(names)) < len(names):
        tags.sort(key=lambda tag: (not any(values[tag]), _GOOGLE not in tag))
        names = free_names(map(_local, tags))
    found = map(values.__getitem__, tags)
    return {name: v[0] if len(v) == 1 else v for name, v in zip(names, found, strict=True)}


def _value(element: Element) -> Any:
    """An element's text, or its fields. Tags among text, as in a description, are left out."""
    own_text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
    if not len(element):
        return own_text or element.get("href") or element.get("term") or element.attrib or ""
    if own_text or _local(element.tag) in _PROSE:
        return " ".join(filter(None, map(str.strip, element.itertext())))
    return _fields(element)
