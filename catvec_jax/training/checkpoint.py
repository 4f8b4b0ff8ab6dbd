"""One member's training state on disk: tables, optimiser state and the place in the data."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import OWNER_ONLY, PARTIAL, atomic
from catvec_jax.members.design import builtin_names
from catvec_jax.settings import Settings
from catvec_jax.training.configs import member_configs
from catvec_jax.training.control import Control
from catvec_jax.training.layout import overwrite, to_host
from catvec_jax.training.stage import Stage

FORMAT = "1"
SUFFIX = ".checkpoint.safetensors"
ENOUGH = 0.03
"""Training winds down once an epoch lowers the validation loss by less than this fraction."""


@dataclass
class Position:
    """How far training has come."""

    epochs: int
    """Where it will end. Early stopping lowers this."""
    epoch: int = 0
    block: int = 0
    done: float = 0.0
    """The epochs that are done, which holds for any number of devices. 0.1.0 had only `block`."""
    loss: float = 0.0
    weight: float = 0.0
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)

    def end_epoch(self, validate: Callable[[], float] | None, cooldown: int) -> float | None:
        """Go on to the next epoch. Returns the validation loss, if it could still stop training."""
        self.losses.append(self.loss / self.weight if self.weight else 0.0)
        self.epoch, self.block, self.loss, self.weight = self.epoch + 1, 0, 0.0, 0.0
        if validate is None or self.epoch + cooldown >= self.epochs:
            return None
        loss = validate()
        if loss > (1 - ENOUGH) * min(self.validation_losses, default=math.inf):
            self.epochs = self.epoch + cooldown
        self.validation_losses.append(loss)
        return loss


def path_of(control: Control, stage: str, member: int) -> Path | None:
    name = f"{stage}-{member}{SUFFIX}".replace(" ", "-")
    return None if control.checkpoints is None else Path(control.checkpoints, name)


def identity(stage: Stage) -> str:
    """Differs between any two runs that could not share a checkpoint."""
    corpus, model, settings = stage.corpus, stage.model, stage.settings
    start = float(settings.word_vectors.vectors.sum()) if settings.word_vectors else None
    if settings.tables is not None:
        start = sum((float(np.sum(table)) for table in settings.tables.values()), start or 0.0)
    run = (corpus.fingerprint, len(model.items), len(model.categories), model.options, start)
    names = [recipe.name for recipe in settings.recipes]
    if corpus.as_released:
        return f"{run} {names}"
    return f"2 {run} {names} {model.rows_read}{_own_functions(settings, stage.control)}"


def _own_functions(settings: Settings, control: Control) -> str:
    """Keeps a run from resuming the checkpoint of another function with the same name."""
    if control.checkpoints is None:
        return ""
    configs = filter(None, member_configs(settings))
    own = (config for config in configs if not all(builtin_names(config)))
    return "".join(f" {number:z.3f}" for config in own for number in core.fingerprint(config))


def from_first_release(control: Control) -> bool:
    """Whether the run goes on from a checkpoint of 0.1.0, whose identity has no number first."""
    if control.checkpoints is not None and control.resume:
        for path in Path(control.checkpoints).glob(f"*{SUFFIX}"):
            with suppress(SafetensorError), safe_open(path, "numpy") as file:
                return (file.metadata() or {}).get("identity", "").startswith("(")
    return False


def save(path: Path, identity: str, state: Any, position: Position) -> None:
    arrays = {name: np.asarray(to_host(leaf), order="C") for name, leaf in _leaves(state).items()}
    if jax.process_index() == 0:
        notes = {"format": FORMAT, "identity": identity, "position": json.dumps(asdict(position))}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path, limits=[OWNER_ONLY]) as temporary:
            try:
                save_file(arrays, temporary, notes)
            except SafetensorError as error:
                raise OSError(str(error)) from error


def restore(path: Path, identity: str, like: Any) -> tuple[Any, Position]:
    remedy = "Delete it, or leave out --resume, to start again."
    try:
        with safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
            if notes.get("format") != FORMAT:
                raise CatvecError(f"{path} is not a checkpoint that this release wrote. {remedy}")
            if notes["identity"] != identity:
                raise CatvecError(
                    f"{path} was made with other data or settings, or before the model's latest "
                    f"update. Use the same again. {remedy}"
                )
            leaves = [  # the tables may have had more spare rows, or fewer
                overwrite(leaf, file.get_tensor(name)) for name, leaf in _leaves(like).items()
            ]
    except SafetensorError as error:
        raise CatvecError(f"{path} is damaged ({error}). {remedy}") from error
    return jax.tree.unflatten(jax.tree.structure(like), leaves), Position(
        **json.loads(notes["position"])
    )


def discard(folder: Path) -> None:
    """Remove the checkpoints, the halves that a killed run left, and the folder if that is all."""
    for file in folder.glob("*"):
        if file.name.endswith(SUFFIX) or PARTIAL.fullmatch(file.name):
            file.unlink()
    with suppress(OSError):
        folder.rmdir()


def _leaves(state: Any) -> dict[str, jax.Array]:
    named = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in named}
