"""What a model keeps of its encoder: enough to get the very same one again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Float16, UInt8

from catvec_jax.errors import CatvecError
from catvec_jax.members.forks import require_jax
from catvec_jax.members.pretrained import hub

if TYPE_CHECKING:
    from catvec_jax.members.pretrained.network import Network


@dataclass(frozen=True, repr=False, eq=False)
class Encoder:
    """Its files are read when the first text is encoded, and not before."""

    source: str
    """Its name on the hub, or that of its folder."""
    revision: str
    """The hub's commit. Empty for a folder, whose files are always carried."""
    checksums: dict[str, str]
    """Each file's SHA-256."""
    carried: dict[str, UInt8[np.ndarray, " _bytes"]] = field(default_factory=dict)
    tuned: dict[str, Float16[np.ndarray, "..."]] = field(default_factory=dict)
    """What fine-tuning added to some of the weights."""

    @classmethod
    def fetch(cls, given: str | Path) -> Encoder:
        """The encoder that `--pretrained` names. Only this and `network` may download."""
        (source, revision), files = hub.locate(given), dict[str, bytes]()
        from catvec_jax.members.pretrained.network import Network

        def read(name: str) -> bytes | None:
            if (content := hub.read_file(source, revision, name)) is not None:
                files[name] = content
            return content

        source_name = source if revision else Path(source).resolve().name
        network = Network.of(read, source_name)
        checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        encoder = cls(source_name, revision, checksums, {} if revision else _as_arrays(files))
        vars(encoder)["_original"] = network
        return encoder

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "texts dim"]:
        """Unit vectors, and zeros for a text with no token."""
        require_jax("A pretrained encoder")
        return self.network.encode(texts)

    @cached_property
    def network(self) -> Network:
        weights = self._original.weights
        changed = {
            name: weights[name] + more.astype(np.float32) for name, more in self.tuned.items()
        }
        return replace(self._original, weights=weights | changed)

    def carrying(self) -> Encoder:
        """With its files inside, for a machine that has no network."""
        files: dict[str, Any] = {name: self._read(name) for name in self.checksums}
        return replace(self, carried=_as_arrays(files))

    def tuned_to(self, weights: dict[str, Any]) -> Encoder:
        """With these weights. Their change is small, so half precision loses little of it."""
        start = self._original.weights
        tuned = {
            n: (np.asarray(w) - np.asarray(start[n])).astype(np.float16) for n, w in weights.items()
        }
        encoder = replace(self, tuned=tuned)
        vars(encoder)["_original"] = self._original
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, without the weights on the device."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _original(self) -> Network:
        hub.require_extra()
        from catvec_jax.members.pretrained.network import Network

        return Network.of(self._read, self.source)

    def _read(self, name: str) -> bytes | None:
        if name not in self.checksums:
            return None
        if self.carried:
            return self.carried[name].tobytes()
        content = hub.read_file(self.source, self.revision, name)
        if hashlib.sha256(content or b"").hexdigest() != self.checksums[name]:
            raise CatvecError(
                f"{name} of {self.source} is not the file that this model was trained with: its "
                "checksum differs. Delete that encoder from the Hugging Face cache (see `hf cache "
                "--help`), and it will be downloaded again."
            )
        return content


def _as_arrays(files: dict[str, bytes]) -> dict[str, UInt8[np.ndarray, " _bytes"]]:
    return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}
