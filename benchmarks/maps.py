"""Whether neighbours lie together on the report's map, beside a map by principal components."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

import catvec_jax
from benchmarks import datasets
from benchmarks.results import Result, percent
from catvec_jax.analysis.arrays import strongest
from catvec_jax.analysis.report.atlas import NEIGHBOURS
from catvec_jax.analysis.report.plane import lay_out, neighbours_kept
from catvec_jax.inference.similarity import category_means

SETS = ("bestbuy", "bigbasket", "mwpd-gpc")


def run(data: Path) -> list[Result]:
    rows = []
    for name in SETS:
        model = catvec_jax.train(datasets.path(data, name, "train"))
        tree, means = model.categories, category_means(model).vectors
        trained = model.vectors("categories").vectors
        for method, vectors, places in (
            ("PCA of the trained rows", trained, PCA(2).fit_transform(trained)),
            ("the report's", means, lay_out(means)),
        ):
            true = strongest(vectors, vectors, NEIGHBOURS, np.arange(len(tree)))[1]
            near, parents = KDTree(places).query(places, NEIGHBOURS + 1)[1][:, 1:], tree.nodes[-2]
            by_size = max(abs(np.corrcoef(axis, np.log(tree.counts))[0, 1]) for axis in places.T)
            shares = neighbours_kept(places, true), np.mean(parents[near] == parents[:, None])
            rows.append([name, method, *map(percent, shares), round(float(by_size), 2)])
    header = ["set", "map", "true neighbours, %", "siblings, %", "an axis's correlation with size"]
    return [Result("maps", header, rows, f"Of each category's {NEIGHBOURS} nearest on the map.")]
