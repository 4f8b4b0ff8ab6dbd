"""Teaching every member of a model the same rows."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from jax.sharding import Mesh

from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.members.base import Directions, Items
from catvec_jax.members.forks import require_jax
from catvec_jax.members.vectors import OutsideVectors
from catvec_jax.model import Model
from catvec_jax.settings import Custom, Outside, Settings
from catvec_jax.text.corpus import Corpus
from catvec_jax.training import devices
from catvec_jax.training.classifier import learn_classifier
from catvec_jax.training.contexts import thread_pool
from catvec_jax.training.control import Control
from catvec_jax.training.job import Stage
from catvec_jax.training.lesson import Labelled, Lesson
from catvec_jax.training.vectors import learn_vectors

LARGE = 200_000
"""An update holds each member twice. From this many items on, they take turns to save memory."""


@dataclass(frozen=True)
class Teacher:
    """What stays the same through all the stages of one run."""

    settings: Settings
    control: Control
    identity: str
    pretrained: WordVectors | None = None
    inline: bool = False
    """Whether members take turns in the caller's thread, which is one of `in_parallel`'s."""

    def __post_init__(self) -> None:
        require_jax("Training")

    @property
    def mesh(self) -> Mesh | None:
        return devices.make_mesh(self.control.shard)

    def teach(
        self,
        model: Model,
        corpus: Corpus,
        stage: str,
        sources: tuple[bool, ...] = (True,),
        held_out: Labelled | None = None,
        epochs: int | None = None,
    ) -> list[Model]:
        """`model`, which may have no members yet, once it knows the corpus too.

        There is one result for each of `sources`. `Lesson` describes the other arguments.
        """
        items = model.items.then(
            Items(
                corpus.ids,
                corpus.entity_of_rows(),
                corpus.category_ids(model.categories),
                corpus.weights,
                corpus.generated,
                corpus.hashes,
            )
        )
        categories = model.categories.counted(items.categories.values)
        recipes = self.settings.recipes
        identity = f"{self.identity} {[recipe.name for recipe in recipes]}\n{model.rows_read}"
        lesson = Lesson(
            corpus,
            corpus.word_counts(),
            items,
            categories,
            self.settings,
            Stage(stage, identity, self.control, self.mesh),
            held_out,
            epochs,
            sources,
            self.pretrained,
        )
        before: Sequence[Any] = model.members or [None] * len(recipes)
        jobs = [partial(_learn, recipe, before[n], lesson, n) for n, recipe in enumerate(recipes)]
        if self.inline:
            results = [job() for job in jobs]
        else:
            together = devices.has_cores(self.mesh) and len(model.items) < LARGE
            results = in_parallel(jobs, self.control, len(jobs) if together else 1)
        devices.release_memory()
        history = model.history or [losses for _, losses in results]
        return [
            replace(
                model,
                members=[variants[min(index, len(variants) - 1)] for variants, _ in results],
                items=items,
                categories=categories,
                history=history,
            )
            for index in range(len(sources))
        ]


def _learn(
    recipe: Custom | Outside, before: Any, lesson: Lesson, number: int
) -> tuple[Sequence[Any], list[float]]:
    if isinstance(recipe, Outside):
        vectors = lesson.corpus.outside[recipe.name]
        items = before.items if before else Directions.none(vectors.shape[1])
        return [OutsideVectors(recipe.name, items.then([vectors], len(vectors)))], []
    if recipe.model == "classifier":
        member, losses = learn_classifier(recipe.name, before, lesson, number)
        return [member], losses
    return learn_vectors(recipe, before, lesson, number)


def in_parallel(jobs: Sequence[Callable[[], Any]], control: Control, threads: int) -> list[Any]:
    """Run the jobs in threads. An error or Ctrl-C stops them all at the end of a block."""
    failed = threading.Event()

    def run(job: Callable[[], Any]) -> Any:
        # The worker decides this, so that every process of a run skips the same jobs.
        try:
            return None if failed.is_set() else job()
        except BaseException:
            failed.set()
            raise

    with thread_pool(threads, "catvec") as pool:
        try:
            futures = [pool.submit(run, job) for job in jobs]
            running = set(futures)
            while running:
                # On Windows, Ctrl-C does not interrupt a wait that has no timeout.
                done, running = wait(running, 0.2, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        except BaseException:
            control.stop.set()
            pool.shutdown()
            control.stop.clear()
            raise
    return [future.result() for future in futures]
