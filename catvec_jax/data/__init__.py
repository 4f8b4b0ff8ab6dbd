"""Files, text and ids. Nothing here imports JAX."""
