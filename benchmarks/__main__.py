"""Run the benchmarks, and put their tables and plots on the benchmarks page and in the README."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks import headlines, results

MODULES = (
    *("peer_accuracy", "accuracy", "race", "catalogue", "confidence"),
    *("encoders", "pretrained", "finetuning", "encoder_rate", "few_rows", "picking", "matching"),
    *("merging", "duplicates", "real_tables", "multilabel"),
    *("shrinking", "serving", "maps"),
    *("thesis", "thesis_table", "research"),
    *("throughput", "steps", "interfaces", "release", "scale", "meshes", "device"),
    *("communities", "graph_speed", "usage", "document_vectors"),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", nargs="*", choices=MODULES, default=MODULES, metavar="MODULE")
    arguments = parser.parse_args()
    for name in arguments.only:
        for result in import_module(f"benchmarks.{name}").run(arguments.data):
            result.store()
            print(f"\n{result.name}\n{result.markdown()}", flush=True)
    if results.PAGE.exists():
        tables = {name: one.markdown() for name, one in results.stored().items()}
        results.fill(results.PAGE, tables | {"machines": results.by_machine()})
        results.fill(results.README, headlines.parts(results.stored()))
        import_module("benchmarks.plots").draw(results.stored(), results.PAGE.parent)


if __name__ == "__main__":
    main()
