"""Working on several shards at once. NumPy and SciPy release the interpreter's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any


def cores() -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    from loky import cpu_count

    return cpu_count()


def thread_count() -> int:
    """One thread a core, and at most four, since each holds a shard in memory."""
    return min(cores(), 4)


class _OneBlasThread:
    """While any of our pools runs, NumPy's matrix products start no threads of their own.

    Those would spin while they wait for a core, and make a small product ten times slower.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map` in threads. It takes only one item ahead for each thread, to bound memory."""
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(function, items)
        return
    count = thread_count()
    with one_blas_thread, ThreadPoolExecutor(count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
