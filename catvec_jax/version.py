"""The release. A model records the one that made it."""

__version__ = "0.2.0"
