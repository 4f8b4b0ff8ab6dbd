"""One member's training state on disk: tables, optimiser state and the place in the data."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import jax
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.files.atomic import OWNER_ONLY, PARTIAL, atomic
from catvec_jax.training.devices import place_like, to_host

FORMAT = "1"
SUFFIX = ".checkpoint.safetensors"


@dataclass
class Position:
    """How far training has come."""

    epochs: int
    """Where it will end. Early stopping lowers this."""
    epoch: int = 0
    block: int = 0
    loss: float = 0.0
    weight: float = 0.0
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)


def save(path: Path, identity: str, state: core.State, position: Position) -> None:
    arrays = {name: np.asarray(to_host(leaf), order="C") for name, leaf in _leaves(state).items()}
    if jax.process_index() == 0:
        notes = {"format": FORMAT, "identity": identity, "position": json.dumps(asdict(position))}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path, limits=[OWNER_ONLY]) as temporary:
            try:
                save_file(arrays, temporary, notes)
            except SafetensorError as error:
                raise OSError(str(error)) from error


def restore(path: Path, identity: str, like: core.State) -> tuple[core.State, Position]:
    remedy = "Delete it, or leave out --resume, to start again."
    try:
        with safe_open(path, "numpy") as file:
            notes = file.metadata() or {}
            if notes.get("format") != FORMAT:
                raise CatvecError(f"{path} is not a checkpoint that this release wrote. {remedy}")
            # The first release's identities have no second line.
            if notes["identity"] not in (identity, identity.partition("\n")[0]):
                raise CatvecError(
                    f"{path} was made with other data or settings, or before the model's latest "
                    f"update. Use the same again. {remedy}"
                )
            leaves = [
                place_like(file.get_tensor(name), leaf) for name, leaf in _leaves(like).items()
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


def _leaves(state: core.State) -> dict[str, jax.Array]:
    named = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in named}
