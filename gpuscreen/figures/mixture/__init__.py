"""Figures of mixture screens."""
