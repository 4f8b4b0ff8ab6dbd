"""Document vectors from word vectors."""
