"""catvec behind other programs' interfaces."""
