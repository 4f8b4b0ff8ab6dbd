"""How a training run is watched, interrupted and resumed. Only the devices change the model."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class Epoch(NamedTuple):
    """What `on_epoch` is told."""

    member: str
    stage: str
    """`fold 1`, `fold 2`... while rows are held out, then `all rows` or `update`."""
    epoch: int
    loss: float
    """The mean over the epoch's targets."""
    validation_loss: float | None


@dataclass(frozen=True)
class Control:
    """Callbacks, checkpoints and devices. Callbacks may come from any thread."""

    on_epoch: Callable[[Epoch], object] = lambda epoch: None
    on_progress: Callable[[str, float, float | None], object] = lambda task, done, total: None
    checkpoints: Path | str | None = None
    """A folder for checkpoints."""
    checkpoint_seconds: float = 300.0
    resume: bool = False
    shard: bool = False
    """Spread the tables over every device, even where that is no faster."""
    stop: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set it to have training save a checkpoint and raise `KeyboardInterrupt`."""
