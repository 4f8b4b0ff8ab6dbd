"""From texts to ids: tokens, the vocabulary, features, categories, the corpus and its splits."""
