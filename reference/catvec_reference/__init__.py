"""A float64 NumPy twin of the core."""
