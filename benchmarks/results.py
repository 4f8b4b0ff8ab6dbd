"""A benchmark's table, and its place on the benchmarks page."""

import json
import os
import platform
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
README = Path(__file__).parents[1] / "README.md"


@dataclass(frozen=True)
class Result:
    """A table. The page shows it between `<!-- name -->` and `<!-- /name -->`."""

    name: str
    header: list[str]
    rows: list[list[Any]]
    note: str = ""

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        table = "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)
        return f"{table}\n\n{self.note}".rstrip()

    def store(self) -> None:
        FOLDER.mkdir(exist_ok=True)
        text = json.dumps(asdict(self) | {"machine": machine()}, ensure_ascii=False, indent=1)
        (FOLDER / f"{self.name}.json").write_text(text + "\n", encoding="utf-8")


def stored() -> dict[str, Result]:
    saved = (json.loads(path.read_text(encoding="utf-8")) for path in sorted(FOLDER.glob("*.json")))
    return {r["name"]: Result(r["name"], r["header"], r["rows"], r["note"]) for r in saved}


def by_machine() -> str:
    """Which tables were made where."""
    names = defaultdict(list)
    for path in sorted(FOLDER.glob("*.json")):
        names[json.loads(path.read_text(encoding="utf-8"))["machine"]].append(path.stem)
    rows = [[machine, ", ".join(own)] for machine, own in sorted(names.items(), reverse=True)]
    return Result(
        "", ["measured with", "tables, as named in `benchmarks/results/`"], rows
    ).markdown()


def fill(file: Path, parts: dict[str, str]) -> None:
    page = file.read_text(encoding="utf-8")
    for name, text in parts.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        if match := re.search(f"{re.escape(start)}.*?{re.escape(end)}", page, re.DOTALL):
            page = page.replace(match[0], f"{start}\n\n{text}\n\n{end}")
    file.write_text(page, encoding="utf-8")


def machine() -> str:
    versions = f"Python {platform.python_version()}, jax {version('jax')}"
    return f"{os.cpu_count()} {platform.machine()} cores, {versions}"


def percent(fraction: float | None) -> float | None:
    return None if fraction is None else round(100 * float(fraction), 1)


def _cell(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value).replace("|", "\\|")
