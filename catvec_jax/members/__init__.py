"""The members of a model, as they are after training. Only DM inference needs JAX."""
