"""Category vectors in JAX."""
