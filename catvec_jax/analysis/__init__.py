"""Tools that look into data and trained models."""
