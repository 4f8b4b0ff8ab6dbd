"""A model as JSON and arrays. See docs/model-format.md."""

import logging
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from catvec_jax.core.ragged import Ragged
from catvec_jax.errors import CatvecError
from catvec_jax.files.columns import Columns
from catvec_jax.inference.blend import Blend
from catvec_jax.inference.calibration import Calibration, HeldOut
from catvec_jax.inference.ranking import Ranking, Rule
from catvec_jax.inference.trained import Summary, Trained
from catvec_jax.members.classifier import Classifier
from catvec_jax.members.design import Design
from catvec_jax.members.items import Directions, Items
from catvec_jax.members.mixtures import Mixtures
from catvec_jax.members.pretrained.encoder import Encoder
from catvec_jax.members.pretrained.member import Pretrained
from catvec_jax.members.profiles import Profiles
from catvec_jax.members.vectors import OutsideVectors, VectorModel
from catvec_jax.settings import Custom, Outside
from catvec_jax.storage.migration import from_format_1
from catvec_jax.storage.squeezing import squeeze, unsqueeze
from catvec_jax.text.categories import Categories
from catvec_jax.text.features import Features
from catvec_jax.text.reader import Reader
from catvec_jax.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

VERSION = 2
_TYPES: dict[str, type] = {
    "Blend": Blend,
    "Calibration": Calibration,
    "Categories": Categories,
    "Classifier": Classifier,
    "Columns": Columns,
    "Design": Design,
    "Directions": Directions,
    "Encoder": Encoder,
    "Features": Features,
    "HeldOut": HeldOut,
    "Items": Items,
    "Mixtures": Mixtures,
    "Model": Trained,
    "OutsideVectors": OutsideVectors,
    "Pretrained": Pretrained,
    "Profiles": Profiles,
    "Ragged": Ragged,
    "Ranking": Ranking,
    "Reader": Reader,
    "Rule": Rule,
    "Summary": Summary,
    "VectorModel": VectorModel,
    "Vocabulary": Vocabulary,
}
"""The name under which each record is saved. The names are the format; the classes may change."""


def pack(model: Trained) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The model in JSON's types, and the arrays that it names."""
    arrays: dict[str, np.ndarray] = {}
    saved, squeezed = _pack(model, "", arrays), {}
    for name in arrays if model.shrunk else ():
        squeezed[name], arrays[name] = squeeze(arrays[name])
    return saved | ({"squeezed": squeezed} if squeezed else {}), arrays


def unpack(
    saved: dict[str, Any],
    arrays: dict[str, np.ndarray],
    version: int,
    members: Sequence[Custom | Outside],
) -> Trained:
    """The inverse of `pack`, for any released version."""
    for name, about in saved.pop("squeezed", {}).items():
        arrays[name] = unsqueeze(about, arrays[name])
    plain = _plain(saved, arrays)
    if version == 1:
        from_format_1(plain)
    return _with_functions(_build(plain), {member.name: member for member in members})


def _with_functions(model: Trained, given: dict[str, Custom | Outside]) -> Trained:
    members, encoders = list(model.members), {}
    for name in given.keys() - (names := [member.name for member in members]):
        log.warning("No member is called %r, so it is not used. The members are %s.", name, names)
    for number, member in enumerate(members):
        recipe = given.get(member.name)
        if isinstance(member, VectorModel | Classifier) and isinstance(recipe, Custom):
            members[number] = replace(member, design=member.design.with_functions(recipe))
        if isinstance(member, OutsideVectors):
            if not isinstance(recipe, Outside):
                raise CatvecError(
                    f"The member {member.name!r} needs its encoder, which a model does not store. "
                    f"Load it in Python: load(path, members=[Outside({member.name!r}, encode)])."
                )
            encoders[member.name] = recipe.encode
    return replace(model, members=members, reader=replace(model.reader, encoders=encoders))


def _pack(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a value. Its arrays go to `arrays`, each under the path that leads to it."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "T":
            return {"$strings": value.tolist()}
        arrays[name[1:]] = np.asarray(value, order="C")
        return {"$tensor": name[1:]}
    if is_dataclass(value):
        saved = {
            f.name: getattr(value, f.name) for f in fields(value) if f.metadata.get("saved", True)
        }
        kind = next(key for key, record in _TYPES.items() if isinstance(value, record))
        return {"$type": kind} | _pack(saved, name, arrays)
    if isinstance(value, dict):
        return {key: _pack(part, f"{name}.{key}", arrays) for key, part in value.items()}
    if isinstance(value, tuple):
        return {"$tuple": [_pack(part, name, arrays) for part in value]}
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return [_pack(part, f"{name}.{index}", arrays) for index, part in enumerate(value)]
    return value


def _plain(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The saved value with its arrays and tuples, and its objects still as dicts."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_plain(part, arrays) for part in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        return arrays[value["$tensor"]]
    if "$strings" in value:
        return np.array(value["$strings"], "T")
    if "$tuple" in value:
        return tuple(_plain(part, arrays) for part in value["$tuple"])
    return {key: _plain(part, arrays) for key, part in value.items()}


def _build(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(_build, value))
    if not isinstance(value, dict):
        return value
    parts = {key: _build(part) for key, part in value.items() if key != "$type"}
    return _TYPES[value["$type"]](**parts) if "$type" in value else parts
