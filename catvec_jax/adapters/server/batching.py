"""Requests that wait together are answered together. A row costs far less than a call."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

Work = Callable[[list[Any]], list[Any]]
"""From rows to an answer for each."""


class _Job(NamedTuple):
    kind: Hashable
    work: Work
    rows: list[Any]
    size: float
    done: asyncio.Future[list[Any]]


class Batcher:
    """One batch runs at a time, in a thread, starting with the oldest request."""

    def __init__(self) -> None:
        self._waiting: list[_Job] = []
        self._running: asyncio.Task[None] | None = None

    async def ask(self, kind: Hashable, work: Work, rows: list[Any], size: float) -> list[Any]:
        """Jobs of one `kind` have the same `work`. A batch's sizes add up to 1 at most."""
        job = _Job(kind, work, rows, size, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain())
        return await asyncio.shield(job.done)

    async def _drain(self) -> None:
        while self._waiting:
            batch, rest, room = self._waiting[:1], [], 1 - self._waiting[0].size
            for job in self._waiting[1:]:
                if job.kind == batch[0].kind and job.size <= room:
                    batch.append(job)
                    room -= job.size
                else:
                    rest.append(job)
            self._waiting = rest
            await self._run(batch)

    async def _run(self, batch: list[_Job]) -> None:
        """If it fails, each request is run alone, so that an error reaches only its own."""
        try:
            rows = [row for job in batch for row in job.rows]
            answers = await asyncio.to_thread(batch[0].work, rows)
        except Exception as error:
            if not batch[1:]:
                return batch[0].done.set_exception(error)
            for job in batch:
                await self._run([job])
            return
        for job in batch:
            job.done.set_result(answers[: len(job.rows)])
            answers = answers[len(job.rows) :]
