"""A model over HTTP. See docs/shipping.md."""
