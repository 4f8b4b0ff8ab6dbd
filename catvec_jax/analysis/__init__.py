"""Tools that look into data and trained models. See docs/analysis.md and docs/report.md."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
