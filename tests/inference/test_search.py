import numpy as np
import pytest

from catvec_jax.members import search
from catvec_jax.members.arrays import unit
from catvec_jax.members.items import Directions


@pytest.mark.parametrize(
    ("queries", "items"), [(3, 7), (3, 200), (3, 5003), (3, 70_001), (700, 50_000)]
)
def test_every_size_of_search_is_exact(queries, items):
    rng = np.random.default_rng(0)
    asked, stored = (unit(rng.normal(size=(count, 8))) for count in (queries, items))
    cosines, found = search.nearest(asked, stored, 5)
    scores = asked[:20] @ stored.T
    np.testing.assert_array_equal(found[:20], np.argsort(-scores)[:, :5])
    np.testing.assert_allclose(cosines[:20], -np.sort(-scores)[:, :5], atol=1e-5)


def test_a_byte_a_dimension_keeps_cosines():
    vectors = unit(np.random.default_rng(0).normal(size=(200, 128)))
    kept = Directions.none(128).then([vectors[:50], vectors[50:]], 200).vectors(np.arange(200))
    assert 0 < np.abs(kept @ vectors.T - vectors @ vectors.T).max() < 0.004
