"""A model on disk. See docs/model-format.md."""
