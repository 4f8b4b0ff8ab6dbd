"""What a run trains on: this machine's cores, or the processes of several hosts."""

import os
import re
import sys

from catvec_jax.cli.signals import stopping_at_once
from catvec_jax.cli.terminal import note
from catvec_jax.errors import CatvecError
from catvec_jax.text.threads import cores

MOST_CORES = 16
"""Each device handles every other's hidden vectors, so more would wait more than they work."""
_ALL_THREE = "Give every process --coordinator HOST:PORT, --processes N and its own --process-id."


def use_every_core() -> None:
    """Have JAX make a device of each core, unless the user has chosen. The library never does."""
    chosen = "device_count" in os.environ.get("XLA_FLAGS", "")
    if "jax" not in sys.modules and not chosen:
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(cores(), MOST_CORES)))


def connect(coordinator: str | None, processes: int | None, process_id: int | None) -> int:
    """Wait for the other processes, if there are any, and return the number of this one."""
    if (coordinator, processes, process_id) == (None, None, None):
        return 0
    _check(coordinator, processes, process_id)
    import jax
    from jax.experimental.multihost_utils import process_allgather

    note("Waiting up to five minutes for the other processes.")
    try:
        # JAX also installs a handler that swallows SIGTERM, which the end of this block removes.
        with stopping_at_once():
            address = None if coordinator == "auto" else coordinator
            jax.distributed.initialize(address, processes, process_id)
            counts = process_allgather(processes or jax.process_count()).ravel().tolist()
    except (ValueError, RuntimeError) as error:
        remedy = (
            f"It needs a cluster that JAX knows, such as Slurm under `srun`. {_ALL_THREE}"
            if coordinator == "auto"
            else "Name the host of process 0, and a port that is free there."
        )
        raise CatvecError(f"Cannot use --coordinator {coordinator} ({error}). {remedy}") from error
    if len(set(counts)) > 1:
        raise CatvecError(f"The processes were given --processes {counts}. Give them all the same.")
    return jax.process_index()


def _check(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    given = {"--coordinator": coordinator, "--processes": processes, "--process-id": process_id}
    if coordinator != "auto":
        if missing := [name for name, value in given.items() if value is None]:
            raise CatvecError(f"This run has no {' and no '.join(missing)}. {_ALL_THREE}")
        address = re.fullmatch(r"[^\s/]+:([0-9]{1,5})", str(coordinator))
        if not (address and 0 < int(address[1]) < 2**16):
            raise CatvecError(
                f"--coordinator is {coordinator!r}. Give HOST:PORT, such as host0:7000, or auto."
            )
    if processes is not None and processes < 1:
        raise CatvecError(f"--processes is {processes}. Give a whole number from 1.")
    if process_id is not None and not 0 <= process_id < (processes or 2**31):
        raise CatvecError(
            f"--process-id is {process_id}. Count from 0 to one less than --processes."
        )
