"""The functional core: pure functions, arrays in and arrays out. See docs/core.md.

Read `types`, `records`, `models`, `losses` and `step` first, in that order.
"""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so that `ragged` can be had without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
