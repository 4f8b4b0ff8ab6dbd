"""The communities of a graph, as categories (5.2)."""
