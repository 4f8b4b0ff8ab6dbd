"""`Model`, and the functions that make one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from catvec_jax.errors import CatvecError
from catvec_jax.files.word_vectors import WordVectors
from catvec_jax.inference import evaluation, prediction, similarity
from catvec_jax.inference.info import Info, describe
from catvec_jax.inference.trained import Summary, Trained
from catvec_jax.settings import Custom, Outside
from catvec_jax.storage import folder, shrinking
from catvec_jax.text.categories import Label
from catvec_jax.training import joining
from catvec_jax.training.control import Control

if TYPE_CHECKING:
    from catvec_jax.core import Config
    from catvec_jax.training.encoding import Encoded
    from catvec_jax.training.tables import Tables


class Model(Trained):
    """A trained model. It never changes: `update` gives a new one.

    Wherever a method takes `data`, that is one text, any iterable of texts, token lists or dicts,
    a frame, or a `Path`. A table is read by the columns that training used, unless `reading` names
    others as the options of `train` do. A multilingual model needs its column, or `langs`.
    """

    def predict(
        self,
        data: Any,
        *,
        top: int = 1,
        level: int | None = None,
        precision: float | None = None,
        explain: bool = False,
        pool: str | Iterable[Any] | None = None,
        threshold: float | None = None,
        fill: bool = False,
        **reading: Any,
    ) -> list[prediction.Prediction]:
        """A prediction for each text, in order.

        Args:
            top: How many categories to rank.
            level: Answer at this level of the tree, from 1 at the top.
            precision: Answer only where held-out rows support this precision, with an ancestor
                if not with the category itself.
            explain: Add the deciding words and the nearest training items.
            pool: A column, or a key for each text. Texts with one key get one answer.
            threshold: Name every category that has at least this chance, and no other.
            fill: Give a row that has a category its own, and say if the model disputes it.
        """
        question = prediction.Question(top, level, precision, explain, threshold, fill)
        answered = prediction.predict_blocks(
            self, self.read(data, filed=fill, **reading), question, pool
        )
        return [one for _, predictions in answered for one in predictions]

    def probabilities(self, data: Any, **reading: Any) -> Float[np.ndarray, "texts categories"]:
        """The chance of each of `categories.labels`. All are 0 for a text with no known word."""
        return prediction.probabilities(self, self.read(data, **reading))

    def embed(self, data: Any, **reading: Any) -> Float[np.ndarray, "texts dim"]:
        """A unit vector for each text, or a zero one if none of its words is known."""
        parts = list(self.embed_blocks(self.read(data, **reading)))
        return np.concatenate(parts) if parts else np.zeros((0, self.dim), np.float32)

    def similar(
        self,
        text: str | Sequence[str] | None = None,
        *,
        word: str | None = None,
        entity: str | None = None,
        category: Label | None = None,
        among: str | None = None,
        top: int = 10,
        lang: str | None = None,
    ) -> list[tuple[Label, float]]:
        """What is nearest by cosine to a text, a word, an entity (or row id) or a category.

        `among` is `words`, `entities` or `categories`. By default it is the query's own kind,
        and for a text the training items.
        """
        given = {"text": text, "words": word, "entities": entity, "categories": category}
        asked = {kind: value for kind, value in given.items() if value is not None}
        if len(asked) != 1:
            raise CatvecError("Give one of a text, a word, an entity or a category to compare.")
        return similarity.similar(self, *asked.popitem(), among, top, lang)

    def neighbours(
        self, data: Any, *, top: int = 10, **reading: Any
    ) -> list[list[similarity.Neighbour]]:
        """For each text, the nearest training items. A row is not its own neighbour, by its id."""
        return [
            own
            for records in self.read(data, named=True, **reading)
            for own in similarity.neighbours(self, records, top)
        ]

    def item_texts(self, data: Any, **reading: Any) -> dict[str, str]:
        """The text of each training item that is among these rows, by its id. A model has none."""
        return similarity.item_texts(self, self.read(data, named=True, **reading))

    def vectors(self, kind: str) -> WordVectors:
        """The vectors of the `words`, `entities` or `categories`."""
        return similarity.named_vectors(self, kind)

    def evaluate(
        self,
        data: Any,
        categories: Any = None,
        *,
        precision: float | None = None,
        threshold: float | None = None,
        **reading: Any,
    ) -> evaluation.Evaluation:
        """Score the model on labelled rows. A string with no `categories` is a path."""
        blocks = self.read(data, labelled=True, categories=categories, **reading)
        return evaluation.evaluate(self, blocks, precision, threshold)

    def update(
        self,
        data: Any = None,
        categories: Any = None,
        *,
        rename: Any = None,
        tree: Any = None,
        forget: Any = None,
        control: Control | None = None,
        optimizer: Any = None,
        **reading: Any,
    ) -> Model:
        """A model that knows these rows too. A row whose id is known replaces the old one.

        Args:
            rename: A dict or a table of old and new names. See docs/changes.md.
            tree: More categories, or their names and descriptions, as for `train`.
            forget: The ids or entities of rows to take out, or a table of those rows.
            optimizer: Needed by a loaded model that was trained with your own.
        """
        from catvec_jax.training import changing  # which imports JAX

        update = changing.Update(
            data, rename, tree, forget, reading | {"categories": categories}, optimizer
        )
        return Model(**changing.apply(self, update, control or Control()).fields())

    def dry_run(
        self,
        data: Any = None,
        categories: Any = None,
        *,
        rename: Any = None,
        tree: Any = None,
        forget: Any = None,
        **reading: Any,
    ) -> Summary:
        """The `summary` that `update` would give, with nothing trained."""
        from catvec_jax.training import changing  # which imports JAX

        update = changing.Update(data, rename, tree, forget, reading | {"categories": categories})
        return changing.apply(self, update, Control(), learn=False).summary

    def tables(self, member: str | None = None) -> Tables:
        """A member's parameters as the core has them, in float32. See docs/research.md.

        By default they are the one vector model's, or else the classifier's.
        """
        from catvec_jax.training.tables import tables_of  # which imports JAX

        return tables_of(self, member)

    @staticmethod
    def from_tables(
        tables: Mapping[str, Any],
        data: Encoded,
        config: Config,
        *,
        name: str | None = None,
        calibrate: Any = None,
        categories: Any = None,
        **reading: Any,
    ) -> Model:
        """The model with tables that were trained on `data`, the result of `encode`.

        Args:
            name: The member's, which `load` needs with a user's functions. By default `custom`.
            calibrate: Labelled rows that the tables have not seen, as for `join`.
        """
        from catvec_jax.training import own_loop  # which imports JAX

        model = own_loop.from_tables(tables, data, config, name)
        return _calibrated(model, calibrate, categories, reading)

    def carrying_encoder(self) -> Model:
        """The model with its pretrained encoder inside, so that it never needs a network."""
        if (pretrained := self.pretrained) is None:
            raise CatvecError("This model has no encoder to carry. Train it with --pretrained.")
        carrier = replace(pretrained, encoder=pretrained.encoder.carrying())
        return replace(self, members=[*self.first_members, carrier])

    def info(self) -> Info:
        """What the model is, and how well it did on the rows that training held out."""
        return describe(self)

    def shrink(self) -> Model:
        """A model that saves in a tenth of the space, and can only predict and be evaluated."""
        return Model(**shrinking.shrunk(self).fields())

    def save(self, path: Path | str) -> None:
        """Write a folder, atomically. It replaces a model, and nothing else."""
        folder.save(self, Path(path))

    @staticmethod
    def load(path: Path | str, members: Sequence[Custom | Outside] = ()) -> Model:
        """Read a saved model. `members` gives back the functions that it could not store."""
        return Model(**folder.load(Path(path), members).fields())


load = Model.load


def train(
    data: Any = None, categories: Any = None, *, control: Control | None = None, **options: Any
) -> Model:
    """Train a model.

    >>> model = train(["usb cable", "steel frying pan"], ["Electronics", "Kitchen"])

    Args:
        data: Texts or token lists, dicts, a pandas or polars frame, or one or more paths.
            Any iterable works, and is read once. With a `tree`, there need be none.
        categories: For each text, a category, a list of them, or `None`.
        control: Callbacks, checkpoints and devices.
        options: The columns of a table, by `text`, `category`, `id`, `entity`, `lang` and `weight`;
            or a value for each text, by `ids`, `entities`, `langs` and `weights`;
            `category_separator`, `format` and `encoding`; and the fields of `Settings`, such as
            `model="cv-dbow-neg"` or `dim=300`.
    """
    from catvec_jax.training import bare, start  # which import JAX

    if data is None:
        return Model(**bare.from_tree(options).fields())
    return Model(
        **start.train(data, {"categories": categories} | options, control or Control()).fields()
    )


def encode(data: Any, categories: Any = None, *, features: bool = False, **options: Any) -> Encoded:
    """Texts as the ids that `core.batches` takes, for your own loop. See docs/research.md.

    The arguments are those of `train`. With `features`, texts become the classifier's weighted
    features, for a model that predicts categories.
    """
    from catvec_jax.training import own_loop  # which imports JAX

    return own_loop.encode(data, {"categories": categories} | options, features)


def join(
    models: Sequence[Model | Path | str],
    calibrate: Any = None,
    categories: Any = None,
    **reading: Any,
) -> Model:
    """One model with the members of several that were trained on the same rows.

    Args:
        calibrate: Labelled rows that none of them has seen, as for `Model.evaluate`. They choose
            the vote and calibrate the confidence, and are not learnt. Without them, confidences
            are rough, and `precision` is refused.
    """
    loaded = [model if isinstance(model, Model) else Model.load(model) for model in models]
    return _calibrated(joining.join(loaded), calibrate, categories, reading)


def _calibrated(model: Trained, data: Any, categories: Any, reading: dict[str, Any]) -> Model:
    if data is None and (given := [*reading, *["categories"] * (categories is not None)]):
        raise CatvecError(
            f"`{given[0]}` is for reading the rows to `calibrate` on. Give those too."
        )
    if data is not None:
        model = joining.calibrated(model, model.read(data, True, categories=categories, **reading))
    return Model(**model.fields())
