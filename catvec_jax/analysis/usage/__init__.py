"""How the use of words differs between categories (3.4)."""
