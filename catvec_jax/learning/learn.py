"""Teaching every member of a model the same rows."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from catvec_jax.data.corpus import Corpus
from catvec_jax.learning import devices
from catvec_jax.learning.classifier import learn_classifier
from catvec_jax.learning.control import Control
from catvec_jax.learning.lesson import Labelled, Lesson
from catvec_jax.learning.loop import Stage
from catvec_jax.learning.vectors import learn_vectors
from catvec_jax.members.base import Directions, Items
from catvec_jax.members.vectors import OutsideVectors
from catvec_jax.model import Model
from catvec_jax.settings import Custom, Outside, Settings
from catvec_jax.word_vectors import WordVectors


@dataclass(frozen=True)
class Teacher:
    """What stays the same through all the stages of one run."""

    settings: Settings
    control: Control
    identity: str
    pretrained: WordVectors | None = None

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
        new = Items(
            corpus.ids,
            corpus.entity_of_rows(),
            corpus.category_ids(model.categories),
            corpus.weights,
        )
        items = model.items.then(new)
        categories = model.categories.counted(items.categories.values)
        mesh, recipes = devices.make_mesh(self.control.shard), self.settings.recipes
        together = devices.on_cpu() and mesh is None
        lesson = Lesson(
            corpus,
            corpus.word_counts(),
            items,
            categories,
            self.settings,
            Stage(
                stage, f"{self.identity} {[recipe.name for recipe in recipes]}", self.control, mesh
            ),
            held_out,
            epochs,
            sources,
            self.pretrained,
        )
        jobs = [
            partial(
                _learn, recipe, model.members[number] if model.members else None, lesson, number
            )
            for number, recipe in enumerate(recipes)
        ]
        results = _run(jobs, self.control, together)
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
        parts = [before.items] if before else []
        items = Directions.concatenate([*parts, Directions.of(lesson.corpus.outside[recipe.name])])
        return [OutsideVectors(recipe.name, items)], []
    if recipe.model == "classifier":
        member, losses = learn_classifier(recipe.name, before, lesson, number)
        return [member], losses
    return learn_vectors(recipe, before, lesson, number)


def _run(jobs: Sequence[Callable[[], Any]], control: Control, together: bool) -> list[Any]:
    """Run the jobs in threads. An error or Ctrl-C stops them all at the end of a block."""
    with ThreadPoolExecutor(len(jobs) if together else 1, "catvec") as pool:
        futures = [pool.submit(job) for job in jobs]
        try:
            done, _ = wait(futures, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
        except BaseException:
            control.stop.set()
            pool.shutdown(cancel_futures=True)
            control.stop.clear()
            raise
    return [future.result() for future in futures]
