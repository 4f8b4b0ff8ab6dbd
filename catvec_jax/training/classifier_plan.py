"""What the data and the devices decide about a model that predicts categories."""

import jax
import numpy as np

from catvec_jax import core
from catvec_jax.core.batching import step_size
from catvec_jax.training import devices
from catvec_jax.training.stage import Stage

RATES = {"row-adagrad": 3.0, "adagrad": 0.3, "adam": 0.02, "sgd": 1.0}
MOST_EPOCHS, PLAIN_EPOCHS = 30, 6
"""With early stopping, and where there are no held-out rows to stop on."""
STEPS = 150
"""A step grows past 64 texts, or over more devices, only while an epoch keeps this many steps."""
DEVICE_TEXTS = 50_000
"""Rows for each device. With fewer, compiling for a mesh costs more than the mesh saves."""


def rates(stage: Stage) -> dict[str, float]:
    """Each optimiser's default. From 50,000 rows, a higher rate is as accurate in fewer epochs."""
    gain = float(np.clip((max(len(stage.items), len(stage.corpus.store)) / 50_000) ** 0.3, 1, 1.5))
    return RATES | {"row-adagrad": RATES["row-adagrad"] * round(gain, 1)}


def useful_devices(stage: Stage, texts: int) -> int:
    """A checkpoint of 0.1.0 counts its place in the blocks of one device."""
    return 1 if stage.corpus.as_released else max(texts // DEVICE_TEXTS, 1)


def batch_size(stage: Stage, texts: int) -> int:
    """Texts a step, for each device. A small corpus still gets 16 steps an epoch.

    A sampled softmax scores every text of a step against the rivals of them all, so on a CPU its
    cost for each text grows with the step.
    """
    most = 256 if jax.process_count() == 1 else 1024  # processes are slow to answer each other
    if len(stage.categories) > core.CANDIDATES or stage.corpus.as_released:
        most = 64
    most = most if devices.on_cpu() else 1024
    most = step_size(texts * 16 // STEPS, 64, most * stage.devices)
    return max(step_size(texts, 4, most) // stage.devices, 1)
