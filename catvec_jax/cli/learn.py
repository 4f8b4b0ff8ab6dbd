"""The commands that write a model: `train`, `update`, `join` and `shrink`."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import catvec_jax
from catvec_jax.cli import options as o
from catvec_jax.cli.cluster import connect, use_every_core
from catvec_jax.cli.options import option
from catvec_jax.cli.summary import print_outlook, print_summary, skipped_lines
from catvec_jax.cli.terminal import note, print_json, watching
from catvec_jax.errors import CatvecError
from catvec_jax.files.locks import locked
from catvec_jax.training.control import Control

RUN = "Long runs"
CHANGE = "Changes"

Output = Annotated[Path, option("The folder to write the model to.", None, "--output", "-o")]
Carry = Annotated[
    bool,
    option(
        "Keep the pretrained encoder in the model, for a machine with no network.",
        o.MODELS,
        "--carry-encoder",
    ),
]
Resume = Annotated[bool, option("Go on from the checkpoint of a stopped run.", RUN, "--resume")]
Every = Annotated[float, option("Seconds between checkpoints.", RUN, "--checkpoint-every", min=0)]


@o.takes(*o.COLUMNS, *o.FILE, *o.SETTINGS)
def train(
    output: Output,
    data: o.MaybeData = None,
    carry_encoder: Carry = False,
    resume: Resume = False,
    checkpoint_every: Every = 300,
    shard: Annotated[bool, option("Spread the tables over every device.", RUN, "--shard")] = False,
    coordinator: Annotated[
        str | None, option("HOST:PORT of process 0, or auto on a managed cluster.", RUN)
    ] = None,
    processes: Annotated[int | None, option("How many processes train together.", RUN)] = None,
    process_id: Annotated[int | None, option("Which of them this is, from 0.", RUN)] = None,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
    **given: Any,
) -> None:
    """Learn from labelled texts, a tree of categories or both, and save the model."""
    from catvec_jax.storage.folder import check_folder

    if carry_encoder and "pretrained" not in given:
        raise CatvecError("There is no encoder to carry. Give --pretrained too.")
    check_folder(output)  # before waiting for the other processes
    if coordinator is None:
        use_every_core()
    saves = connect(coordinator, processes, process_id) == 0

    def run(control: Control) -> "catvec_jax.Model":
        model = catvec_jax.train(data or None, control=control, **given)
        return model.carrying_encoder() if carry_encoder else model

    settings = {"resume": resume, "checkpoint_seconds": checkpoint_every, "shard": shard}
    _learn(run, output, json, verbose, quiet, saves, **settings)


@o.takes("text", "category", "id", "entity", "lang", "weight", "category_separator", *o.FILE)
def update(
    model: o.ModelPath,
    data: o.MaybeData = None,
    output: Annotated[
        Path | None, option("Write here, and leave MODEL as it is.", None, "--output", "-o")
    ] = None,
    rename: Annotated[
        Path | None,
        option("Old and new names of categories. (delete) deletes one.", CHANGE, metavar="TABLE"),
    ] = None,
    tree: Annotated[
        Path | None,
        option("More categories, or their names and descriptions.", CHANGE, metavar="FILE"),
    ] = None,
    forget: Annotated[
        Path | None,
        option("Rows to take out, by id or entity, best with their texts.", CHANGE, metavar="ROWS"),
    ] = None,
    dry_run: Annotated[
        bool, option("Say what would change, and write nothing.", CHANGE, "--dry-run")
    ] = False,
    resume: Resume = False,
    checkpoint_every: Every = 300,
    json: o.Json = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
    **given: Any,
) -> None:
    """Teach a model new rows, change its categories, or take rows out."""
    from catvec_jax.storage.folder import check_folder

    changes = {"rename": rename, "tree": tree, "forget": forget}

    def run(control: Control) -> "catvec_jax.Model":
        loaded = catvec_jax.load(model)
        plan = loaded.dry_run(rename=rename) if rename and not output else None
        if not output and (forget or (plan and (plan.merged or plan.removed))):
            raise CatvecError(
                "Merging, deleting and forgetting cannot be undone, so they need -o. Give -o "
                f"{model} to replace the model, or --dry-run to see what would change."
            )
        return loaded.update(data or None, control=control, **changes, **given)

    if dry_run:
        summary = catvec_jax.load(model).dry_run(data or None, **changes, **given)
        return print_json(summary) if json else print_summary(summary, dry=True)
    use_every_core()
    if output:
        check_folder(output)
    settings: dict[str, Any] = {"resume": resume, "checkpoint_seconds": checkpoint_every}
    _learn(run, output or model, json, verbose, quiet, **settings)


def join(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="Trained on the same rows.")
    ],
    output: Output,
    calibrate: Annotated[
        Path | None, option("Labelled rows that none has seen, to calibrate on.", metavar="DATA")
    ] = None,
) -> None:
    """Make one joint model from saved ones."""
    from catvec_jax.storage.folder import check_folder

    check_folder(output)
    with _sole_writer(output):
        joint = catvec_jax.join(models, calibrate)
        joint.save(output)
    note(f"Saved {joint} to {output}.")
    if calibrate is None:
        note("Its confidences are not calibrated. For that, add --calibrate DATA.")


def shrink(model: o.ModelPath, output: Output) -> None:
    """Write a model of a tenth the size, which can only predict and be evaluated."""
    from catvec_jax.storage.folder import check_folder, size_of

    if output.resolve() == model.resolve():
        raise CatvecError(
            f"A shrunk model cannot be updated, so it must not replace {model}. Give another -o."
        )
    check_folder(output)
    with _sole_writer(output):
        catvec_jax.load(model).shrink().save(output)
    before, after = size_of(model), size_of(output)
    note(f"Saved {output}: {after / 1e6:,.2f} MB, {after / before:.1%} of {before / 1e6:,.2f} MB.")


def _learn(
    run: Callable[[Control], "catvec_jax.Model"],
    output: Path,
    json: bool,
    verbose: bool,
    quiet: bool,
    saves: bool = True,
    **settings: Any,
) -> None:
    """Run and save. Of several processes that train together, only the first `saves`."""
    checkpoints = Path(f"{output.resolve()}.checkpoint")
    with _sole_writer(output) if saves else nullcontext():
        began = time.perf_counter()
        try:
            with watching(verbose, quiet, checkpoints=checkpoints, **settings) as control:
                model = run(control)
        except KeyboardInterrupt:
            if checkpoints.exists():
                note("Stopped. To go on, give the same command with --resume.")
            raise
        if not saves:
            return
        from catvec_jax.training import checkpoint

        model.save(output)
        checkpoint.discard(checkpoints)
    summary = replace(model.summary, seconds=time.perf_counter() - began)
    if json:
        print_json(summary)
    elif quiet:
        for line in skipped_lines(summary):
            note(line)
    else:
        print_summary(summary)
        print_outlook(model.info(), output)


def _sole_writer(output: Path) -> AbstractContextManager[None]:
    """Commands that write one model take turns, so each starts from what the last one saved."""
    folder = output.resolve()
    if folder.parent.exists() and not os.access(folder.parent, os.W_OK):
        return nullcontext()  # `save` still refuses to undo another's update
    return locked(
        folder.parent / f".{folder.name}.lock",
        lambda: note(f"Waiting for another catvec command to finish writing {output}."),
    )
