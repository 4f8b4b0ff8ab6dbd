"""Tools that look into data and trained models. See docs/analysis.md and docs/report.md."""

from typing import TYPE_CHECKING

from catvec_jax.lazy import lazy_exports

if TYPE_CHECKING:
    from catvec_jax.analysis.centroids import BagOfCentroids
    from catvec_jax.analysis.communities import Communities, find_communities
    from catvec_jax.analysis.keywords import find_keywords
    from catvec_jax.analysis.mixtures import ClassMixtures, SemanticSpace
    from catvec_jax.analysis.pooling import AveragePooling
    from catvec_jax.analysis.report.page import write_report
    from catvec_jax.analysis.restaurant import ChineseRestaurant
    from catvec_jax.analysis.usage import word_usage
    from catvec_jax.analysis.usage_results import Usage

__all__ = [
    "AveragePooling", "BagOfCentroids", "ChineseRestaurant", "ClassMixtures", "Communities",
    "SemanticSpace", "Usage", "find_communities", "find_keywords", "word_usage", "write_report",
]  # fmt: skip

__getattr__ = lazy_exports(
    __name__,
    {
        "centroids": ["BagOfCentroids"],
        "communities": ["Communities", "find_communities"],
        "keywords": ["find_keywords"],
        "mixtures": ["ClassMixtures", "SemanticSpace"],
        "pooling": ["AveragePooling"],
        "report.page": ["write_report"],
        "restaurant": ["ChineseRestaurant"],
        "usage": ["word_usage"],
        "usage_results": ["Usage"],
    },
)
