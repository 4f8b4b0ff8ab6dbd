"""Reading a list of categories: one path a line, or a table of codes, names and descriptions."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from catvec_jax.errors import CatvecError
from catvec_jax.files import cells
from catvec_jax.files.formats import streams
from catvec_jax.files.formats.frames import is_frame
from catvec_jax.files.reading import binary_format, read_tables, unreadable
from catvec_jax.files.table import Table, fold

HEADERS = {
    "category": ("category", "label"),
    "name": ("path", "full name", "category path", "name", "category name", "title"),
    "code": ("code", "id", "gid", "category id", "category code"),
    "parent": ("parent", "parent id", "parent code"),
    "description": ("description", "definition"),
}
"""What each column may be called. `level 1`, `level 2`... may stand for the name."""
_WANTED = [*chain.from_iterable(HEADERS.values()), "level 1", "level 2"]
_LEVEL = re.compile(r"(?:category|level|categorylevel|l)(\d+)")
_CODED = re.compile(r'([^\s,;]*\d[^\s,;]*|\S+://\S+)(?:\s+[-:]\s+|\s*[\t,;]\s*)("?)(.+)\2')
"""Google's `12 - A > B` and Shopify's `gid://... : A > B`, or two cells."""


class Entry(NamedTuple):
    """One category. `label` is how rows are filed under it, and the rest may be empty."""

    label: str
    code: str
    name: str
    description: str
    place: str


def read_entries(source: Any, separator: str) -> list[Entry]:
    """The categories of a file, a frame, dicts or a list of paths, in order."""
    if isinstance(source, str | PathLike):
        name, lines = str(source), _plain_lines(Path(source))
    else:
        source = source if is_frame(source) else list(source)
        name, lines = "the tree", None
        if not is_frame(source) and not any(isinstance(one, Mapping) for one in source):
            lines = list(enumerate(map(str, source), 1))
    if lines is None:
        entries = _from_table(Table.concatenate(read_tables(source, _WANTED)), separator)
    else:
        entries = _from_lines(lines, name)
    if not entries:
        raise CatvecError(f"There is no category in {name}. Write one on each line, as A > B.")
    return entries


def _plain_lines(path: Path) -> list[tuple[int, str]] | None:
    """The lines that are not comments, with their numbers. `None` if the file is a table."""
    try:
        with path.open("rb") as stream:
            pieces = streams.read_pieces(stream, str(path))
            if binary_format(head := next(pieces, b"")):
                return None
            texts = streams.decode(chain([head], pieces), str(path), None)
            lines = list(chain.from_iterable(streams.split_lines(texts, str(path))))
    except OSError as error:
        raise unreadable(path, str(path), error) from error
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1)]
    numbered = [
        (n, line) for n, line in numbered if line.strip(",;") and not re.match(r"#(\s|$)", line)
    ]
    if numbered and re.match(r"\{|\[\s*(\{|$)", numbered[0][1]):
        return None
    known = set(map(fold, _WANTED))
    for at, (_, line) in enumerate(numbered[:5]):
        header = [fold(cell.strip(' "')) for cell in re.split(r"[,;\t|]", line)]
        if header[1:] and known.intersection(header) and ">" not in line:
            return None
        if header[0] in known and not at:
            return numbered[1:]
    return numbered


def _from_lines(lines: list[tuple[int, str]], source: str) -> list[Entry]:
    """A line may be quoted, as a spreadsheet saves one that has a comma."""
    quoted = (re.fullmatch(r'"(.*)"', line) for _, line in lines)
    texts = [
        m[1].replace('""', '"') if m else line for m, (_, line) in zip(quoted, lines, strict=True)
    ]
    coded = list(map(_CODED.fullmatch, texts))
    places = [f"{source}, line {number}" for number, _ in lines]
    if len(list(filter(None, coded))) < 0.9 * len(texts):
        if texts[1:] and all(re.search("[\t;]", text) for text in texts):
            raise CatvecError(
                f"{places[0]}: {texts[0][:80]!r} looks like a row of a table. Give the table a "
                "header in which the categories' column is called 'name'."
            )
        return [
            Entry(text, "", text, "", at) for text, at in zip(texts, places, strict=True) if text
        ]
    for text, at in ((t, at) for t, m, at in zip(texts, coded, places, strict=True) if not m):
        raise CatvecError(
            f"{at}: {text[:80]!r} has no code, and the other lines have. Give it one, or start the "
            "line with '# ' if it is no category."
        )
    return _labelled(
        [Entry("", m[1], m[3], "", at) for m, at in zip(coded, places, strict=True) if m]
    )


def _from_table(table: Table, separator: str) -> list[Entry]:
    def column(name: str | None) -> list[str]:
        found = table.find(name) if name else None
        return cells.names(found, name or "", table.place) if found else [""] * len(table)

    found = {
        role: next((name for name in names if table.find(name) is not None), None)
        for role, names in HEADERS.items()
    }
    if table.find("text") is not None:  # labelled rows, whose other columns describe the items
        found = dict.fromkeys(found) | {"category": found["category"]}
    label, name, code, parent, description = map(column, found.values())
    joint = " > " if separator in (">", "") else separator
    numbers = {n: int(m[1]) for n in table.columns if (m := _LEVEL.fullmatch(fold(n)))}
    others = [n for n in table.columns if fold(n) not in map(fold, _WANTED)]
    if numbers:
        levels = zip(*map(column, sorted(numbers, key=numbers.__getitem__)), strict=True)
        name = [joint.join(filter(None, row)) for row in levels]
    elif not found["name"] and not found["category"] and len(table):
        if len(others) != 1:
            raise CatvecError(
                f"{table.source} has the columns {', '.join(map(repr, table.columns))}, and it is "
                "unclear which holds the categories. Call that one 'name'."
            )
        name = column(others[0])
    if found["parent"]:
        keys = code if found["code"] else label if found["category"] else name
        name = list(
            _with_ancestors(
                [n or o for n, o in zip(name, label, strict=True)], keys, parent, joint, table
            )
        )
    rows = zip(label, code, name, description, map(table.place, range(len(table))), strict=True)
    entries = [
        Entry(own, code, name or own, *rest)
        for own, code, name, *rest in rows
        if own or code or name
    ]
    return _labelled(entries)


def _with_ancestors(
    names: list[str], keys: list[str], parents: list[str], joint: str, table: Table
) -> Iterator[str]:
    row_of = {key: row for row, key in enumerate(keys)}
    for first in range(len(names)):
        if keys[first] and not names[first] and any(names):
            raise CatvecError(
                f"{table.place(first)}: {keys[first]!r} has no name, so it has no path. Give it "
                "one, or remove the row."
            )
        path, row = [names[first]], first
        while parents[row] and (parents[row] != "0" or "0" in row_of):
            if parents[row] not in row_of or len(path) > 100:
                fault = "leads back to itself" if parents[row] in row_of else "is not in the table"
                raise CatvecError(
                    f"{table.place(row)}: the parent {parents[row]!r} {fault}. Correct it, or "
                    "leave it blank for a top category."
                )
            path.append(names[row := row_of[parents[row]]])
        yield joint.join(reversed(path))


def _labelled(entries: list[Entry]) -> list[Entry]:
    """Categories go by their names, unless only their codes tell them apart."""
    codes, names = {one.code for one in entries}, {one.name for one in entries}
    by_code = "" not in codes and (len(names) < len(codes) or "" in names)
    return [
        one._replace(
            label=one.label or (one.code if by_code else one.name or one.code),
            name=one.name or one.code,
        )
        for one in entries
    ]
