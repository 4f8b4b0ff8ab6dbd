"""An encoder's files, from a folder or from the Hugging Face hub. None of them is code."""

import logging
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from catvec_jax.errors import CatvecError

log = logging.getLogger(__name__)

NAMED = {
    "english": (
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    "multilingual": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}
"""Each name's model and revision. docs/pretrained.md says why these."""
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?")


def require_extra() -> None:
    try:
        import_module("huggingface_hub"), import_module("tokenizers")
    except ImportError as error:
        raise CatvecError(
            f"A pretrained encoder needs {error.name}. Install it with: "
            'pip install "catvec-jax[pretrained]"'
        ) from error


def locate(given: str | Path) -> tuple[str, str]:
    """The hub name and commit that `--pretrained` stands for, or a folder and no commit."""
    require_extra()
    if isinstance(given, str) and given.lower() in NAMED:
        return NAMED[given.lower()]
    if Path(given).is_dir():
        return str(given), ""
    if isinstance(given, Path) or not (named := _HUB_NAME.fullmatch(given)):
        raise CatvecError(
            f"There is no encoder {str(given)!r}. Give english, multilingual, a folder, or a name "
            "on the Hugging Face hub such as intfloat/e5-small-v2."
        )
    if (config := _download(named[1], named[2] or "main", "config.json")) is None:
        raise CatvecError(f"{given} has no config.json. Choose a sentence-transformers model.")
    return named[1], config.parent.name


def read_file(source: str, revision: str, name: str) -> bytes | None:
    """`None` if the encoder has no such file. The hub's cache is used without asking the hub."""
    path = _download(source, revision, name) if revision else Path(source, name)
    return path.read_bytes() if path and path.is_file() else None


def _download(source: str, revision: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source, name, revision=revision)
    if cached is not None and re.fullmatch("[0-9a-f]{40}", revision):
        return Path(cached) if isinstance(cached, str) else None
    if name.endswith(".safetensors"):
        log.warning("Downloading %s from the Hugging Face hub, once.", source)
    try:
        return Path(hf_hub_download(source, name, revision=revision))
    except Exception as error:  # the client lets its HTTP library's errors through
        root: Any = error.__cause__ or error
        if (
            name != "config.json"
            and getattr(getattr(root, "response", None), "status_code", 0) == 404
        ):
            return None
        cause = str(root).strip().partition("\n")[0].rstrip(".")
        raise CatvecError(
            f"Cannot download {name} of {source}: {cause}. Check the name and the connection, and "
            "set HF_TOKEN if the model is private. With no network, give --pretrained a folder "
            "that holds its files, or use a model that was saved with --carry-encoder."
        ) from error
