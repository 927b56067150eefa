"""Figures of modules, of enrichment and of preservation."""
