"""Category vectors in JAX: learn vectors for words, items and categories, and file new items."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so that `catvec --help` loads no JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
