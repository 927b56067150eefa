"""Null distributions: how strongly a pair of unrelated variables correlates by chance."""
