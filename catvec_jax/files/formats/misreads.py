"""Valid CSV that was probably not meant as it reads: swallowed rows, and shifted cells."""

import re
from collections.abc import Sequence

from catvec_jax.errors import CatvecError
from catvec_jax.files.table import fold

Rows = list[list[str]]


class Misreads:
    """Checks each block of a file, and remembers what the earlier ones showed."""

    def __init__(
        self, name: str, header: list[str], separator: str, padded: bool, wanted: Sequence[str]
    ) -> None:
        self.name, self.width, self.separator, self.padded = name, len(header), separator, padded
        # A comma or semicolon is part of a text if a space follows it, or in a number like 1,000.
        prose = "" if padded or separator == "\t" else r'(?! |(?<=\d,)\d{3}[^\d,"\r\n])'
        self.cell_break = re.compile(re.escape(separator) + prose)
        keys = set(map(fold, wanted))
        used = [i for i, title in enumerate(header) if fold(title) in keys]
        self.last_used = max(used, default=self.width - 1)
        self.first_rows: Rows = []
        self.has_line_breaks = False

    def check(self, rows: Rows, starts: list[int], lines: list[str]) -> None:
        """Refuse a block of `rows`, which begin at the line numbers `starts`, if one is misread."""
        if len(lines) > len(rows) and self.width > 1:
            self._check_quotes(rows, starts, lines)
        if max(map(len, rows)) > self.width:
            self._check_widths(rows, starts)
        self.first_rows = self.first_rows or rows

    def _check_quotes(self, rows: Rows, starts: list[int], lines: list[str]) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        first, suspects = starts[0], []
        ends = [*starts[1:], first + len(lines)]
        spans = list(zip(rows, starts, ends, strict=True))
        widths = [len(row) for row, start, end in spans if end - start == 1 and len(row) > 1]
        fewest = 2 if self.separator == "\t" else min([*widths, self.width])
        for row, start, end in spans:
            if end - start > 1:
                own = lines[start - first : end - first]
                if self._reads_as_rows(row, own, fewest):
                    suspects.append((start, own))
                else:
                    self.has_line_breaks = True
        usual = _values_by_column(self.first_rows + rows, range(self.width)) if suspects else {}
        for start, own in suspects:
            # Among many texts of several lines, a few have the shape of rows by chance.
            sure = len(own) > 2 and all(map(self._is_full_row, own))
            if sure or not self.has_line_breaks or self._encloses_usual_cell(own, usual):
                last = start + len(own) - 1
                raise CatvecError(
                    f"{self.name}, lines {start} to {last} look like separate rows, but a quote "
                    "opens on the first and closes on the last. Remove the stray quote or, if "
                    "they are one row, put quotes round each of its cells."
                )

    def _reads_as_rows(self, row: list[str], lines: list[str], fewest: int) -> bool:
        """Whether most of the `lines` of a `row` have as many cells as a row may have."""
        written = "".join(lines).rstrip("\r\n")
        # A row with quotes round every cell was written on purpose.
        if written == self.separator.join('"' + cell.replace('"', '""') + '"' for cell in row):
            return False
        broken = [cell for cell in row if "\n" in cell or "\r" in cell]
        # A doubled quote shows that the writer knew how to quote.
        if not any(self.cell_break.search(cell) and '"' not in cell for cell in broken):
            return False
        widths = [len(self.cell_break.findall(line)) + 1 for line in lines if line.strip()]
        if len(widths) > 2 and all(max(2, self.width / 2) <= n <= self.width for n in widths):
            return True
        return 3 * sum(fewest <= n <= self.width for n in widths) >= 2 * len(widths)

    def _is_full_row(self, line: str) -> bool:
        cells = line.split(self.separator)
        return len(cells) == len(self.cell_break.split(line)) == self.width and bool(
            cells[0].strip()
        )

    def _encloses_usual_cell(self, lines: list[str], usual: dict[int, set[str]]) -> bool:
        """Whether, between the quotes, a cell has a value that its column has in another row."""
        inside = False
        for line in lines:
            for x, cell in enumerate(line.rstrip("\r\n").split(self.separator)):
                if inside and cell in usual.get(x, ()):
                    return True
                inside ^= cell.count('"') % 2 == 1
        return False

    def _check_widths(self, rows: Rows, starts: list[int]) -> None:
        """A row longer than the header has extra cells at its end, or a text that was split."""
        long = [(row, n) for row, n in zip(rows, starts, strict=True) if self._is_long(row)]
        regular = [row for row in self.first_rows + rows if any(row) and not self._is_long(row)]
        # A row has not shifted if it has a usual value in the last column used, or in the next.
        usual = _values_by_column(
            regular, range(self.last_used, min(self.last_used + 2, self.width))
        )
        if not regular and self._lacks_last_names(self.first_rows + rows):
            return
        for row, start in long:
            if self._continues(row) or not any(row[x] in values for x, values in usual.items()):
                raise CatvecError(
                    f"{self.name}, line {start} has {len(row)} cells under a header of "
                    f"{self.width}. Put quotes round any cell that holds {self.separator!r}, or "
                    "give every column a name."
                )

    def _is_long(self, row: list[str]) -> bool:
        return len(row) > self.width and bool("".join(row[self.width :]).strip())

    def _continues(self, row: list[str]) -> bool:
        """Whether the cell after a used one starts with a space, as the rest of a text would."""
        return not self.padded and any(c.startswith(" ") for c in row[1 : self.last_used + 2])

    def _lacks_last_names(self, rows: Rows) -> bool:
        """Whether the header is merely short: every row has the same extra cells, at its end.

        That is not so if the rows are numbered, since R puts their numbers first, with no name.
        """
        rows = list(filter(any, rows))
        numbered = [row[0] for row in rows[:2]] in (["0", "1"], ["1", "2"])
        even = len(rows) > 1 and len(set(map(len, rows))) == 1
        return even and not numbered and not any(map(self._continues, rows))


def _values_by_column(rows: Rows, columns: range) -> dict[int, set[str]]:
    return {x: {row[x] for row in rows if x < len(row) and row[x].strip()} for x in columns}
