"""Tables and vectors in and out. Nothing here knows of words or models."""
