"""One page about a model, which works offline."""
