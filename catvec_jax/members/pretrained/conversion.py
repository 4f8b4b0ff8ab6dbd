"""From the files that transformers and sentence-transformers write to the core's BERT."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load

from catvec_jax.core.bert import ACTIVATIONS, Bert
from catvec_jax.errors import CatvecError

Read = Callable[[str], bytes | None]
"""From a file's name to its content, or `None` if there is no such file."""

TYPES = ("bert", "distilbert", "roberta", "xlm-roberta", "camembert")
_AFTER_PADDING = ("roberta", "xlm-roberta", "camembert")
"""These count positions from after the id of the padding token."""
_PARTS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attended": ("attention.output.dense", "attention.out_lin"),
    "up": ("intermediate.dense", "ffn.lin1"),
    "down": ("output.dense", "ffn.lin2"),
}
_NORMS = {
    "attended": ("attention.output.LayerNorm", "sa_layer_norm"),
    "down": ("output.LayerNorm", "output_layer_norm"),
}
"""Each part of a layer, as BERT and as DistilBERT name it."""
_POOLINGS = {"mean": "mean", "mean_sqrt_len": "mean", "cls": "cls", "max": "max"}
_E5 = re.compile(r"\be5-(small|base|large)", re.IGNORECASE)
"""E5 needs a prefix, which only its model card names."""


class Usage(NamedTuple):
    """How a model's authors say that it is to be run."""

    bert: Bert
    first_token: bool
    """Whether it is pooled by its first token alone."""
    prefix: str
    pools_prefix: bool
    lower_case: bool
    longest: int
    """Tokens in one pass, with the prefix and the special ones."""


def read_usage(read: Read, source: str) -> Usage:
    """Refuses a model that would need anything which the core lacks."""
    config, own = _json(read, "config.json"), _json(read, "sentence_bert_config.json")
    if not config:
        raise CatvecError(f"{source} has no config.json. Give the folder of a BERT encoder.")
    activation = config.get("hidden_act", config.get("activation", "gelu"))
    pooling, pooling_config = _pooling(read, source)
    for what, value, known in (
        ("the architecture", config.get("model_type"), TYPES),
        ("the positions", config.get("position_embedding_type") or "absolute", ["absolute"]),
        ("the activation", activation, list(ACTIVATIONS)),
        ("the pooling", pooling, list(_POOLINGS)),
    ):
        if value not in known:
            raise _refusal(source, f"{what} {value!r}, and only {', '.join(known)} can be run")
    if config.get("auto_map") or config.get("is_decoder"):
        raise _refusal(source, "code of its own" if config.get("auto_map") else "a decoder")
    prompts = _json(read, "config_sentence_transformers.json")
    chosen = (prompts.get("default_prompt_name"), "classification", "Classification", "query")
    prefixes = [*map(prompts.get("prompts", {}).get, chosen), _E5.search(source) and "query: "]
    positions = config["max_position_embeddings"] - _first_position(config)
    longest = own.get("max_seq_length") or _json(read, "tokenizer_config.json").get(
        "model_max_length"
    )
    return Usage(
        Bert(
            heads=config.get("num_attention_heads") or config["n_heads"],
            epsilon=config.get("layer_norm_eps", 1e-12),
            activation=activation,
            pooling="max" if pooling == "max" else "mean",
        ),
        first_token=pooling == "cls",
        prefix=next(filter(None, prefixes), ""),
        pools_prefix=pooling_config.get("include_prompt", True),
        lower_case=own.get("do_lower_case", False),
        longest=int(min(longest or positions, positions, 512)),
    )


def read_weights(read: Read, source: str) -> dict[str, np.ndarray]:
    """The core's weights. Any head that the model was trained with is left out."""
    if (content := read("model.safetensors")) is None:
        raise _refusal(source, "no model.safetensors, and other weights can hold code")
    config = _json(read, "config.json")
    tensors = {_plain_name(name): tensor for name, tensor in load(content).items()}
    distilled = config["model_type"] == "distilbert"
    layers = range(config["n_layers" if distilled else "num_hidden_layers"])

    def stacked(names: tuple[str, str], end: str) -> np.ndarray:
        return np.stack([tensors[f"layer.{n}.{names[distilled]}.{end}"].T for n in layers])

    position = tensors["embeddings.position_embeddings.weight"][_first_position(config) :]
    if not distilled:  # every token is of the first sentence
        position = (
            position.astype(np.float32) + tensors["embeddings.token_type_embeddings.weight"][0]
        )
    weights = {
        "word": tensors["embeddings.word_embeddings.weight"],
        "position": position,
        "scale": tensors["embeddings.LayerNorm.weight"],
        "shift": tensors["embeddings.LayerNorm.bias"],
    }
    for part, names in _PARTS.items():
        weights[f"layers.{part}"] = stacked(names, "weight")
        weights[f"layers.{part}_bias"] = stacked(names, "bias")
    for part, names in _NORMS.items():
        weights[f"layers.{part}_scale"] = stacked(names, "weight")
        weights[f"layers.{part}_shift"] = stacked(names, "bias")
    return {name: np.asarray(array, np.float32) for name, array in weights.items()}


def _pooling(read: Read, source: str) -> tuple[str, dict[str, Any]]:
    """The pooling's name and settings. A plain transformer has none, and gets the mean."""
    config: dict[str, Any] = {"pooling_mode": "mean"}
    for module in _json(read, "modules.json"):
        kind, path = module["type"].rpartition(".")[2], module["path"]
        if kind == "Pooling" and re.fullmatch(r"\w+", path):
            config = _json(read, f"{path}/config.json")
        elif kind != "Normalize" and (kind != "Transformer" or path):
            raise _refusal(source, f"the module {module['type']!r}, which cannot be run")
    flags = (re.fullmatch(r"pooling_mode_(\w+?)(_tokens?)?", key) for key in config if config[key])
    named = config.get("pooling_mode") or [flag[1] for flag in flags if flag]
    return named if isinstance(named, str) else " and ".join(named), config


def _plain_name(name: str) -> str:
    name = re.sub(r"^((distil)?bert\.|roberta\.)?(encoder\.|transformer\.)?", "", name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _first_position(config: dict[str, Any]) -> int:
    return config.get("pad_token_id", 1) + 1 if config["model_type"] in _AFTER_PADDING else 0


def _json(read: Read, name: str) -> Any:
    return json.loads(read(name) or "{}")


def _refusal(source: str, what: str) -> CatvecError:
    return CatvecError(
        f"The encoder {source} has {what}. Use --pretrained english or multilingual, or another "
        "BERT encoder. From Python, Outside(name, encode) takes vectors from any model."
    )
