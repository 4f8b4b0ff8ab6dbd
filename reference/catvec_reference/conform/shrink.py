"""Making a failing case as small as it can be while it still fails."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from catvec_reference import PAD
from catvec_reference.conform.cases import Case


def shrink(case: Case, fault: str, try_case: Callable[[Case], str | None]) -> tuple[Case, str]:
    """Take simplifications that keep the case failing, until there is none left.

    Ids turn into padding and shapes stay, so a compiled implementation is not compiled again.
    """
    key = next((key for key in ("batch", "chunk") if key in case.arguments), None)
    while key:
        for simpler in _simplifications(case.arguments[key], key == "batch"):
            smaller = case._replace(arguments=case.arguments | {key: simpler})
            if found := try_case(smaller):
                case, fault = smaller, found
                break
        else:
            break
    return case, fault


def _simplifications(batch: Any, training: bool) -> Iterator[Any]:
    """The batch without a strip's words, a word or a category, or with plain weights."""
    lengths = (batch.words != PAD).sum(1)
    for strip in np.flatnonzero(lengths):
        yield _without(batch, strip, slice(None))
    for strip in np.flatnonzero(lengths > 1):
        for place in range(lengths[strip]):
            yield _without(batch, strip, slice(place, place + 1))
    for text, slots in enumerate(batch.categories if training else ()):
        if (slots != PAD).any():
            categories = batch.categories.copy()
            categories[text, np.flatnonzero(slots != PAD)[-1]] = PAD
            yield batch._replace(categories=categories)
    for field, ones in (("weights", batch.words != PAD), ("importance", batch.importance >= 0)):
        if (getattr(batch, field) != ones).any():
            yield batch._replace(**{field: ones.astype(batch.weights.dtype)})


def _without(batch: Any, strip: Any, places: slice) -> Any:
    """Drop some of a strip's words, and move the rest to the left."""
    changed = {}
    for field, fill in (("words", PAD), ("weights", 0)):
        array = changed[field] = getattr(batch, field).copy()
        rest = np.delete(array[strip], places)
        array[strip] = fill
        array[strip, : len(rest)] = rest
    return batch._replace(**changed)
