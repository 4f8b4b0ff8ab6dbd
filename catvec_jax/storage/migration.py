"""From the fields of an older model format to those of the next. See docs/model-format.md."""

from typing import Any

import numpy as np
from jaxtyping import Bool
from scipy import sparse

from catvec_jax.core.ragged import Ragged
from catvec_jax.members.profiles import Profiles
from catvec_jax.text.features import Features
from catvec_jax.text.hashes import hash_words
from catvec_jax.text.ids import looks_generated
from catvec_jax.text.spelling import normalise

Saved = dict[str, Any]


def from_format_1(model: Saved) -> None:
    """Sum the sample of rows by category, and forget the spelling of one-row words."""
    items, members = model["items"], model["members"]
    vocabularies = [member["vocabulary"] for member in members if "vocabulary" in member]
    classifiers = [member for member in members if member["$type"] == "Classifier"]
    named, sizes = _ragged(items["categories"]), model["categories"]["counts"]

    words = [word for vocabulary in vocabularies for word in vocabulary["words"][:5000]]
    unsplit = model["reader"]["tokenizer"] == "space"
    raw = not unsplit and all(word == normalise(word, 1) and " " not in word for word in words)
    model["reader"] |= {"edition": 1, "token_lists": not raw}
    for vocabulary in vocabularies:
        vocabulary["hashes"] = hash_words(vocabulary["words"])
        if model["options"]["min_count"] != 1:
            private = vocabulary["counts"] == 1
            if classifiers and named.lengths.all():
                private |= _in_one_row(vocabulary["words"], classifiers[0], len(named))
            pairs = zip(vocabulary["words"], private.tolist(), strict=True)
            vocabulary["words"] = [None if hidden else word for word, hidden in pairs]
    for member in classifiers:
        sampled = named.take(member["replay"]["items"])
        member["profiles"] = Profiles().with_rows(
            _bags(member), sampled, np.zeros_like(sizes), sizes
        )
        member["codes_used"] = len(member["codes"])
        del member["replay"]
    for member in members:
        if member["$type"] != "OutsideVectors":
            member["design"] = {"$type": "Design"} | _design(member)

    model["release"] = "0.1.0"
    model["columns"]["level_separator"] = model["categories"]["separator"]
    counted = model["columns"]["id"] is None
    items["hashes"] = np.zeros(len(named), np.uint32)
    items["generated"] = np.fromiter(
        (
            counted and bool(looks_generated(name)) and int(name[1:20]) <= model["rows_read"]
            for name in items["ids"].tolist()
        ),
        bool,
    )
    if held_out := model["calibration"]["held_out"]:
        held_out["ranking"]["familiarity"] = np.full_like(held_out["ranking"]["evidence"], -1)
    model["calibration"]["by_familiarity"] = False


def _design(member: Saved) -> Saved:
    """Format 1 had these settings among a member's fields, and only the standard tables."""
    if member["$type"] == "Classifier":
        rows = {"word": "words", "output": "categories"}
        dim = member["table"].shape[1]
        return {"model": "classifier", "output": "softmax", "dim": dim, "margin": 9.0, "rows": rows}
    kinds = {"category": "categories", "entity": "entities", "word": "words", "output": "words"}
    rows = {name: kind for name, kind in kinds.items() if name in member["tables"]}
    moved = ("model", "output", "pooling", "window", "empty_windows", "negatives")
    dim = member["tables"][next(iter(rows))].shape[1]
    return {name: member.pop(name) for name in moved} | {"dim": dim, "rows": rows}


def _in_one_row(words: list[str], classifier: Saved, rows: int) -> Bool[np.ndarray, " words"]:
    """Format 1 counted a word's uses and not its rows, but its classifier tells the rows."""
    features = Features(**{k: v for k, v in classifier["features"].items() if k != "$type"})
    ids, bags = features.word_ids(words), _bags(classifier)
    alone = np.bincount(bags.indices, minlength=len(features))[ids] <= 1
    # A large corpus had only a sample kept, but also dropped the features of a single row.
    return (ids < 0) | (alone & (bags.shape[0] == rows))


def _bags(classifier: Saved) -> sparse.csr_array:
    replay = classifier["replay"]
    return _ragged(replay["features"]).matrix(len(classifier["table"]), replay["values"])


def _ragged(saved: Saved) -> Ragged:
    return Ragged(saved["values"], saved["offsets"])
