"""Splitting Japanese into words, with nagisa or MeCab."""
