"""Category vectors in JAX: learn vectors for words, items and categories, and file new items."""

from typing import TYPE_CHECKING

from catvec_jax.errors import CatvecError, DivergedError
from catvec_jax.lazy import lazy_exports

if TYPE_CHECKING:
    from catvec_jax.analysis.audit import audit
    from catvec_jax.estimators import CatvecClassifier, CatvecTransformer
    from catvec_jax.evaluation import Evaluation
    from catvec_jax.joining import join
    from catvec_jax.learning.control import Control, Epoch
    from catvec_jax.model import Model, load
    from catvec_jax.prediction import Prediction
    from catvec_jax.settings import Custom, Outside, Settings
    from catvec_jax.training import train
    from catvec_jax.word_vectors import WordVectors

__all__ = [
    "CatvecClassifier", "CatvecError", "CatvecTransformer", "Control", "Custom", "DivergedError",
    "Epoch", "Evaluation", "Model", "Outside", "Prediction", "Settings", "WordVectors", "audit",
    "join", "load", "train",
]  # fmt: skip

__getattr__ = lazy_exports(
    __name__,
    {
        "analysis.audit": ["audit"],
        "estimators": ["CatvecClassifier", "CatvecTransformer"],
        "evaluation": ["Evaluation"],
        "joining": ["join"],
        "learning.control": ["Control", "Epoch"],
        "model": ["Model", "load"],
        "prediction": ["Prediction"],
        "settings": ["Custom", "Outside", "Settings"],
        "training": ["train"],
        "word_vectors": ["WordVectors"],
    },
)
