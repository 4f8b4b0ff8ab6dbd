"""Cases and results as JSON Lines, for implementations in other languages."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from catvec_reference import Batch, Chunk, Config, State, Tree
from catvec_reference.conform.cases import Case
from catvec_reference.conform.compare import expectation
from catvec_reference.conform.nested import plain
from catvec_reference.conform.protocol import NUMERIC, OPERATIONS, UsageError
from catvec_reference.conform.report import Report
from catvec_reference.conform.runner import dtype_name, judge, tally

FORMAT = {"format": "catvec-conform", "version": 1}
RECORDS: dict[str, Any] = {"batch": Batch, "chunk": Chunk, "state": State, "tree": Tree}


def export(cases: Iterable[Case], path: Path, dtype: str = "float32") -> None:
    """Write a header, then each case with its expected result and tolerances, to a new file."""
    dtype = dtype_name(dtype)
    try:
        file = path.open("x", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot create {path}: {error.strerror}. Name a new file.") from None
    with file:
        file.write(json.dumps(FORMAT | {"dtype": dtype}) + "\n")
        for case in cases:
            line = case._asdict()
            if case.operation in NUMERIC:
                line["expected"], line["tolerance"] = expectation(case, dtype)
            file.write(json.dumps(plain(line), separators=(",", ":"), allow_nan=False) + "\n")


def read_cases(path: Path) -> tuple[list[Case], str]:
    """The cases of an exported file, and the dtype that it was written for."""
    lines = _objects(path)
    _, header = next(lines, (0, {}))
    if not FORMAT.items() <= header.items():
        raise UsageError(f"{path} does not start with {json.dumps(FORMAT)}. Write it by --export.")
    cases = []
    for number, line in lines:
        try:
            arguments = {name: _decode(name, value) for name, value in line["arguments"].items()}
            OPERATIONS.index(line["operation"])
            cases.append(Case(line["name"], line["operation"], arguments))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UsageError(
                f"{path}, line {number}, is no case ({error!r}). Export again."
            ) from None
    return cases, dtype_name(header.get("dtype", "none"))


def check_results(cases_path: Path, results_path: Path) -> Report:
    """Judge lines of `{"name": ..., "result": ...}`. A case without a line is not checked."""
    cases, dtype = read_cases(cases_path)
    names, results = {case.name for case in cases}, {}
    for number, line in _objects(results_path):
        place, name = f"{results_path}, line {number}", line.get("name")
        if not isinstance(name, str) or "result" not in line:
            raise UsageError(f'{place}, has the keys {list(line)}. Give "name" and "result".')
        if name not in names:
            raise UsageError(f"{place}: {cases_path} has no case {name!r}. Copy the case's name.")
        if name in results:
            raise UsageError(f"{place}: {name!r} has a result already. Give each case one.")
        results[name] = line["result"]

    def try_case(case: Case) -> str | None:
        if case.name not in results:
            raise NotImplementedError
        return judge(case, results[case.name], dtype)

    return tally(cases, try_case)


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = json.loads(line)
            except ValueError:
                value = None
            if not isinstance(value, dict):
                raise UsageError(
                    f"{path}, line {number}, is {line[:40]!r}. Write one JSON object on each line,"
                    " with null for a number that is not finite."
                )
            yield number, value


def _decode(name: str, value: Any) -> Any:
    if name == "config":
        return Config(**value | {"shared": value["shared"] and tuple(value["shared"])})
    if isinstance(value, dict):
        fields = {key: _decode(key, item) for key, item in value.items()}
        return RECORDS[name](**fields) if name in RECORDS else fields
    return np.array(value) if isinstance(value, list) else value
