"""How much memory this process may still take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_FILES = {  # by controller: the limit, the use, and the prefix of totals in `memory.stat`
    "": ("memory.max", "memory.current", ""),  # cgroup v2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # cgroup v1
}


def free_memory() -> int:
    """The bytes free on the machine, or fewer if a container or a batch job has a limit."""
    return max(min([psutil.virtual_memory().available, *_free_in_groups()]), 0)


def _free_in_groups() -> Iterator[int]:
    """What is left under the limit of this process's control group, and of each group above it."""
    for line in _MEMBERSHIP.read_bytes().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = os.fsdecode(line).split(":", 2)
        if controller in _FILES:
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                # A container sees only some of the levels, and "max" stands for no limit.
                with suppress(OSError, ValueError):
                    yield _free_in(_GROUPS / controller / level, *_FILES[controller])


def _free_in(group: Path, limit: str, used: str, prefix: str) -> int:
    """Cached files count as used, but the kernel drops them to make room."""
    free = int((group / limit).read_text()) - int((group / used).read_text())
    stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
    return free + sum(int(stats.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
