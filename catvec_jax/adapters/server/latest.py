"""The model in a folder, taken up again whenever it is saved."""

import logging
from pathlib import Path

from catvec_jax.errors import CatvecError
from catvec_jax.model import Model
from catvec_jax.storage.folder import stamp_of

log = logging.getLogger(__name__)


class Latest:
    """`model` is replaced only by one that has loaded and answered."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.model, self.checksum = self._load()
        self._tried = self.checksum

    def refresh(self) -> None:
        """Load the folder's model if it is new. One that fails is tried again the next time,
        since its files may still be arriving."""
        found = ""
        try:
            if (found := _checksum(stamp_of(self._path))) != self.checksum:
                self.model, self.checksum = self._load()
                log.warning("Took up the new model in %s.", self._path)
        except (CatvecError, OSError, MemoryError) as error:
            if found != self._tried:
                log.warning("The model before still answers. %s", error)
        self._tried = found

    def _load(self) -> tuple[Model, str]:
        model = Model.load(self._path)
        lang = next(iter(model.reader.langs or ()), None)
        # So that no request waits for what a first answer works out.
        if len(model.categories):
            model.predict("a first text", langs=lang)
        if model.members and not model.shrunk:
            model.embed("a first text", langs=lang)
        (source,) = model.origin.values()
        return model, _checksum(source.stamp)


def _checksum(stamp: tuple[str, int] | None) -> str:
    return f"{stamp[0][8:16]}{stamp[1]:08x}" if stamp else ""
