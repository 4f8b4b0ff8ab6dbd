"""scikit-learn estimators around `train` and `Model`."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, make_dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import is_multilabel, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.cells import Label
from catvec_jax.files.columns import Columns
from catvec_jax.files.formats.frames import frame_columns, is_frame
from catvec_jax.files.records import Records, read_records
from catvec_jax.model import Model, train
from catvec_jax.settings import Settings
from catvec_jax.text.categories import Categories

_Parameters: Any = make_dataclass(
    "_Parameters",
    [
        (one.name, one.type, None if one.name == "model" else one.default)
        for one in fields(Settings)
        if one.name
        not in (
            "seed",
            "neighbours",
            "validation",
            "level_separator",
            "correspondence",
            "tables",
            "tree",
        )
    ],
    repr=False,
    eq=False,
    kw_only=True,
)
"""The fields of `Settings` that every estimator has. scikit-learn reads them off `__init__`."""


@dataclass(repr=False, eq=False, kw_only=True)
class _Estimator(BaseEstimator, _Parameters):
    random_state: int | np.random.RandomState | None = Settings.seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _train(self, X: Any, labels: Any, weights: Any, **fixed: Any) -> Model:
        options = self.get_params(deep=False)
        seed, _ = options.pop("random_state"), options.pop("threshold", None)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        if options["model"] is None:
            del options["model"]
        if options["preset"]:  # it sets the parameters that were left as they are
            defaults = type(self)().get_params(deep=False)
            options = {
                n: v for n, v in options.items() if v is not defaults[n] and v != defaults[n]
            }
        self.__dict__.pop("feature_names_in_", None)
        if is_frame(X):
            self.feature_names_in_ = np.array(frame_columns(X), object)
        return train(self._read(X), labels, weights=weights, seed=seed, **(fixed | options))

    def _read(self, X: Any) -> Iterator[Records]:
        """`X` as texts. Every column of a frame or of a 2-D array is text."""
        if isinstance(X, str | bytes):
            raise CatvecError("X is one string, where several texts are needed. Put it in a list.")
        if getattr(getattr(X, "dtype", None), "kind", None) in tuple("biufc"):
            raise CatvecError("X holds numbers. Give the texts themselves, with no vectoriser.")
        names = ["text"]
        if is_frame(X):
            names = list(getattr(self, "feature_names_in_", frame_columns(X)))
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            names = list(map(str, range(X.shape[1])))
            X = (dict(zip(names, row, strict=True)) for row in X.tolist())
        blocks = read_records(X, Columns(tuple(names), category=None))
        return (replace(block, ids=None) for block in blocks)


@dataclass(repr=False, eq=False, kw_only=True)
class CatvecClassifier(ClassifierMixin, _Estimator):
    """Files texts under categories.

    >>> classifier = CatvecClassifier().fit(["usb cable", "frying pan"], ["tech", "kitchen"])
    >>> classifier.predict(["iron pan"]).tolist()
    ['kitchen']

    The parameters are the options of `train`, with `random_state` for `seed`.

    Attributes:
        model_: The trained `Model`.
        classes_: The labels, sorted, in the type that `y` had.
        multilabel_: Whether `y` was an indicator matrix. `threshold` then says which are named.
        class_prior_: Each label's share of the training rows.
    """

    neighbours: int | None = Settings.neighbours
    validation: float | None = Settings.validation
    threshold: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on texts and one label for each, or an indicator matrix of several."""
        if y is None:
            raise CatvecError(
                "CatvecClassifier requires y to be passed, but the target y is None. "
                "Give a label for each text."
            )
        y = list(y) if isinstance(y, Iterator) else y
        self.multilabel_ = is_multilabel(y)
        classes, names, labels = _encode_several(y) if self.multilabel_ else _encode(_one_each(y))
        self.model_ = self._train(X, labels, sample_weight)
        ids = self.model_.categories.ids(names)  # -1 where no row of a class could be used
        counts = np.where(ids < 0, 0, self.model_.categories.counts[ids])
        self.classes_, self.class_prior_ = (
            classes,
            counts / (len(self.model_.items) if self.multilabel_ else counts.sum()),
        )
        self._class_of_id = np.argsort(ids)[np.count_nonzero(ids < 0) :]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A label for each text. One with no known word gets the most frequent.

        After multi-label training it is an indicator matrix, in which that text has no label.
        """
        check_is_fitted(self, "model_")
        if self.multilabel_:
            answers = self.model_.predict(self._read(X), threshold=self.threshold)
            named = Ragged.from_lists(
                [self.model_.categories.ids(one.categories).tolist() for one in answers]
            )
            return (
                named.renumber(self._class_of_id).matrix(len(self.classes_)).toarray().astype(int)
            )
        parts = [np.zeros(0, int)]
        for block in self._read(X):
            ids, chances = self.model_.chances(self.model_.reader.texts(block))
            best = self._class_of_id[ids[:, 0]]
            parts.append(np.where(chances[:, 0] > 0, best, self.class_prior_.argmax()))
        return self.classes_[np.concatenate(parts)]

    def predict_proba(self, X: Any) -> Float[np.ndarray, "texts classes"]:
        """The chance of each of `classes_`. With one label a row, they sum to 1."""
        check_is_fitted(self, "model_")
        chances = np.zeros((0, len(self.classes_)))
        if len(found := self.model_.probabilities(self._read(X))):
            chances = np.zeros((len(found), len(self.classes_)))
            chances[:, self._class_of_id] = found
            chances[~found.any(1)] = self.class_prior_
        if self.multilabel_:
            return chances
        chances += np.maximum(1 - chances.sum(1, keepdims=True), 1e-12) / chances.shape[1]
        return chances / chances.sum(1, keepdims=True)


@dataclass(repr=False, eq=False, kw_only=True)
class CatvecTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """Turns texts into unit vectors.

    The parameters are the options of `train`, with `random_state` for `seed`. The default model
    is `cv-dbow-neg` where `y` holds a class for each text, and `ev-dbow-neg` otherwise.

    Attributes:
        model_: The trained `Model`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on texts. `y` is used if it holds classes, and ignored if it is anything else."""
        labels = None
        if y is not None and type_of_target(y) in ("binary", "multiclass"):
            labels = _encode(column_or_1d(y))[2]
        model = "ev-dbow-neg" if labels is None else "cv-dbow-neg"
        self.model_ = self._train(X, labels, sample_weight, model=model, validation=0)
        self._n_features_out = self.model_.dim
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """`fit`, then `transform`."""
        X = list(X) if isinstance(X, Iterator) else X
        return self.fit(X, y, sample_weight).transform(X)

    def transform(self, X: Any) -> Float[np.ndarray, "texts dim"]:
        """A unit vector for each text, or a zero one if none of its words is known."""
        check_is_fitted(self, "model_")
        return self.model_.embed(self._read(X))


def _one_each(y: Any) -> np.ndarray:
    rows = y if getattr(y, "ndim", 1) == 1 else ()
    if any(isinstance(row, list | tuple | set) and len(row) != 1 for row in rows):
        raise CatvecError(
            "y has a list of labels for a text. Make it an indicator matrix first, with "
            "sklearn.preprocessing.MultiLabelBinarizer."
        )
    return column_or_1d(y, warn=True)


def _encode_several(y: Any) -> tuple[np.ndarray, list[Any], list[Any]]:
    """As `_encode`. The classes are the matrix's column numbers.

    Their categories start with `#`, since rows of zeros and ones would be refused as one-hot.
    """
    matrix = sparse.csr_array(y if sparse.issparse(y) else np.asarray(y)) != 0
    names = [f"#{column}" for column in range(matrix.shape[1])]
    rows = Ragged(matrix.indices, matrix.indptr)
    return np.arange(len(names)), names, [[names[column] for column in row] for row in rows]


def _encode(y: np.ndarray) -> tuple[np.ndarray, list[Label], list[Label]]:
    """The classes, the category that stands for each class, and each row's category.

    That is the class itself, unless a model would take two for one (`A>B` and `A > B`) or one
    for a blank. Then it is the index.
    """
    try:
        classes, index = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise CatvecError(
            f"The labels cannot be sorted ({error}). Make them all strings or all numbers, "
            "and leave out rows that have none."
        ) from error
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise CatvecError(
            "Unknown label type: y is continuous, or holds NaN or infinity. Give each text a class."
        )
    names: list[Label] = [c if type(c) is int else str(c).strip() for c in classes.tolist()]
    distinct = "" not in names and len(set(map(Categories().key, names))) == len(names)
    names = names if distinct else list(range(len(names)))
    return classes, names, [names[i] for i in index.tolist()]
