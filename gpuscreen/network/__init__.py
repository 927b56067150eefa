"""Modules of co-expressed genes, and their traits, pathways and preservation."""
