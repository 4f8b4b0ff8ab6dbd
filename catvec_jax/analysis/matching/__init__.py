"""Matching the categories of one tree to those of another."""
