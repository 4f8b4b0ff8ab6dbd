"""The kit's command line."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from catvec_reference.conform import exchange
from catvec_reference.conform.cases import CHOICES, Selection, generate
from catvec_reference.conform.protocol import DTYPES, UsageError
from catvec_reference.conform.runner import check, dtype_name, logger

ADAPTER = "catvec_jax.adapters.conformance"
"""The module that offers the core to the kit. It is imported only to check the core."""


def main(arguments: Sequence[str], program: str = "catvec conform") -> int:
    """Return 0 if all that was checked agrees, 1 if not or if nothing was, and 2 on misuse."""
    options = _parser(program).parse_args(arguments)
    progress, level = logging.StreamHandler(sys.stderr), logger.level
    logger.addHandler(progress)
    logger.setLevel(logging.DEBUG if options.verbose else logging.INFO)
    try:
        return _run(options)
    except UsageError as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 2
    finally:
        logger.removeHandler(progress)
        logger.setLevel(level)


def load(target: str) -> Any:
    """What `package.module` or `package.module:object` names, seen from the working folder too."""
    module, _, attribute = target.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise UsageError(
            f"Cannot load {target!r}: {error}. Give package.module:object, importable from here."
        ) from None


def _run(options: argparse.Namespace) -> int:
    chosen = {field: getattr(options, field) for field in Selection._fields}
    chosen = {field: value for field, value in chosen.items() if value is not None}
    _reject_idle_options(options, set(chosen))
    if options.custom:
        twin = load(options.twin) if options.twin else None
        report = load(ADAPTER).check_custom(load(options.custom), twin, options.device, **chosen)
    elif options.results:
        report = exchange.check_results(options.cases, options.results)
    else:
        selection = Selection(**chosen)
        cases = exchange.read_cases(options.cases)[0] if options.cases else generate(selection)
        if not cases:
            raise UsageError("No case matches these options. Select more.")
        if options.export:
            exchange.export(cases, options.export, options.dtype or "float32")
            print(f"Wrote {len(cases)} cases to {options.export}")
            return 0
        implementation = (
            load(options.target) if options.target else load(ADAPTER).Core(options.device)
        )
        if isinstance(implementation, type):
            implementation = implementation()
        print(f"Checking {options.target or implementation}", file=sys.stderr)
        report = check(implementation, cases)
        if options.save_failures and report.failed:
            dtype = dtype_name(getattr(implementation, "dtype", "float32"))
            exchange.export(
                (f.case for f in report.smallest.values()), options.save_failures, dtype
            )
    print(report)
    if report.not_checked and not (chosen or options.cases or options.custom):
        print(
            "This was a quick selection. To check all that you offer, add --all.", file=sys.stderr
        )
    return 0 if report.ok else 1


def _reject_idle_options(options: argparse.Namespace, selects: set[str]) -> None:
    failures = options.save_failures
    others = options.target or options.export or options.cases or options.results or failures
    for wrong, message in (
        (options.twin and not options.custom, "--twin needs --custom, the model or loss to check."),
        (
            options.custom and (others or selects - {"dim", "rounds", "seed"}),
            "--custom takes only --twin, --device, --dim, --rounds and --seed.",
        ),
        (options.results and not options.cases, "--results needs --cases, the exported file."),
        (options.cases and selects, "--cases runs the whole file. Select cases when you export."),
        (options.dtype and not options.export, "--dtype needs --export. An object sets `dtype`."),
        (failures and (options.export or options.results), "--save-failures needs code to run."),
        (failures and failures.exists(), f"{failures} exists. Give --save-failures a new file."),
    ):
        if wrong:
            raise UsageError(message)


def _parser(program: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program,
        description="Check an implementation against the float64 reference. With no target,"
        " check catvec_jax itself.",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("target", nargs="?", help="the implementation, as package.module:object")
    add("--device", choices=("cpu", "gpu", "tpu"), help="check catvec_jax on this device")
    add("--export", type=Path, metavar="FILE", help="write the cases and their expected results")
    add("--results", type=Path, metavar="FILE", help="check another program's results for --cases")
    add = parser.add_argument
    add("--custom", metavar="MODULE:OBJECT", help="check your core.Config, Architecture or Output")
    add("--twin", metavar="MODULE:OBJECT", help="its loss in NumPy (default: finite differences)")
    add("--cases", type=Path, metavar="FILE", help="take the cases from an exported file")
    add("--dtype", choices=DTYPES, help="what --export sets tolerances for (default: float32)")
    add("--save-failures", type=Path, metavar="FILE", help="export the smallest failing cases")
    add("--verbose", action="store_true", help="show the traceback of each case that raises")
    add = parser.add_argument_group("selecting cases (names may repeat)").add_argument
    add("--all", action="store_true", default=None, help="every combination, not a quick selection")
    for field, known in CHOICES.items():
        flag = f"--{field.removesuffix('s')}"
        add(flag, dest=field, action="append", choices=known, metavar="NAME", help=", ".join(known))
    add("--dim", type=int, metavar="N", help="the rows' length (default: 3, 4, 8 or 17)")
    add("--rounds", type=int, metavar="N", help="random cases of each sort (default: 1)")
    add("--seed", type=int, metavar="N", help="the cases' seed (default: 0)")
    return parser
